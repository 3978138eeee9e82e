package dashboard

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func get(path, etag string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodGet, path, nil)
	request.Header.Set("If-None-Match", etag)
	response := httptest.NewRecorder()
	Handler().ServeHTTP(response, request)
	return response
}

func TestEveryFileIsServedTypedAndUnderThePolicy(t *testing.T) {
	paths, err := fs.Glob(web, "web/*")
	require.NoError(t, err)
	for _, path := range append(paths, "/") {
		response := get(strings.Replace(path, "web/", Prefix, 1), "")
		assert.Equal(t, http.StatusOK, response.Code, path)
		assert.NotEmpty(t, response.Header().Get("Content-Type"), path)
		assert.Contains(t, response.Header().Get("Content-Security-Policy"), "require-trusted-types-for 'script'", path)
	}
}

func TestNothingElseIsServed(t *testing.T) {
	for _, path := range []string{Prefix, Prefix + "absent.js", Prefix + "../dashboard.go", "/main.js"} {
		assert.Equal(t, http.StatusNotFound, get(path, "").Code, path)
	}
}

func TestOnlyAnUnchangedFileIsNotSentAgain(t *testing.T) {
	etag := get("/", "").Header().Get("ETag")
	assert.Equal(t, http.StatusNotModified, get("/", etag).Code)
	assert.Equal(t, http.StatusOK, get(Prefix+"main.js", etag).Code)
}
