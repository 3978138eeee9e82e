package dashboard

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

func get(path, etag string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodGet, path, nil)
	request.Header.Set("If-None-Match", etag)
	response := httptest.NewRecorder()
	Serve(response, request)
	return response
}

func TestEveryFileIsServedTypedAndUnderThePolicy(t *testing.T) {
	paths, err := fs.Glob(web, "web/*")
	require.NoError(t, err)
	copied, err := fs.Glob(web, "web/xterm/*")
	require.NoError(t, err)
	require.Contains(t, copied, "web/xterm/LICENSE", "a release takes its notices from beside what is embedded")
	for _, path := range append(append(slices.DeleteFunc(paths, func(path string) bool { return path == "web/xterm" }), copied...), "/", "web/states.js") {
		response := get(strings.Replace(path, "web/", Prefix, 1), "")
		assert.Equal(t, http.StatusOK, response.Code, path)
		assert.NotEmpty(t, response.Header().Get("Content-Type"), path)
		assert.Contains(t, response.Header().Get("Content-Security-Policy"), "require-trusted-types-for 'script'", path)
	}
}

func TestNothingElseIsServed(t *testing.T) {
	for _, path := range []string{Prefix, Prefix + "absent.js", Prefix + "states.d.ts", Prefix + "../dashboard.go", "/main.js"} {
		assert.Equal(t, http.StatusNotFound, get(path, "").Code, path)
	}
}

func TestOnlyAnUnchangedFileIsNotSentAgain(t *testing.T) {
	etag := get("/", "").Header().Get("ETag")
	assert.Equal(t, http.StatusNotModified, get("/", etag).Code)
	assert.Equal(t, http.StatusOK, get(Prefix+"main.js", etag).Code)
}

func TestThePageIsGivenEveryState(t *testing.T) {
	module := get(Prefix+"states.js", "").Body.String()
	assert.Contains(t, module, `["starting",{"ends":false,"hasPod":true,"starts":true,"takesWork":false}]`)
	for _, state := range events.States() {
		assert.Contains(t, module, `["`+string(state)+`",{`)
	}
}

func TestThePageNamesOnlyStatesAndTypesThatExist(t *testing.T) {
	known := append(events.Types(), events.TypeState, events.TypeOutput, events.TypeResult, events.TypeFileChange)
	for _, state := range events.States() {
		known = append(known, string(state))
	}
	named := regexp.MustCompile(`(?:\bstate|previous) [!=]== "(\w+)"|"(dev\.lullwake\.[a-z.]*[a-z])"`)
	paths, err := fs.Glob(web, "web/*.js")
	require.NoError(t, err)
	found := 0
	for _, path := range paths {
		script, err := web.ReadFile(path)
		require.NoError(t, err)
		for _, match := range named.FindAllStringSubmatch(string(script), -1) {
			found++
			assert.Contains(t, known, match[1]+match[2], path)
		}
	}
	assert.NotZero(t, found)
}
