package gateway

import (
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

func (c caller) put(path, body string) reply {
	c.t.Helper()
	return c.do(http.MethodPut, path, body)
}

func (c caller) remove(path string) reply {
	c.t.Helper()
	return c.do(http.MethodDelete, path, "")
}

func noise(size int) string {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return string(b)
}

func TestFilesKeepTheirBytesThroughSleep(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	files := map[string]string{
		"empty": "", "page.html": "<script>alert(1)</script>", `é "100%" #?+;.txt`: "\uFEFFa\r\n", "large.bin": noise(3 << 20),
	}
	for name, content := range files {
		c.put(path+"/files/dir/"+url.PathEscape(name), content).is(http.StatusNoContent)
	}
	assert.Equal(t, files[`é "100%" #?+;.txt`], s.Run(`cat 'dir/é "100%" #?+;.txt'`))
	asleep(t, s)
	for name, content := range files {
		got := c.get(path + "/files/dir/" + url.PathEscape(name)).is(http.StatusOK)
		assert.True(t, got.body == content, name)
		assert.Equal(t, "application/octet-stream", got.header.Get("Content-Type"))
		assert.Equal(t, "nosniff", got.header.Get("X-Content-Type-Options"))
		assert.Contains(t, got.header.Get("Content-Disposition"), "attachment")
	}
}

func TestFileParameters(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	files := path + "/files/"

	c.put(files+"bin/run?mode=755", "#!/bin/sh\n").is(http.StatusNoContent)
	c.put(files+"bin/run?append", "echo ran\n").is(http.StatusNoContent)
	assert.Equal(t, "ran\n", s.Run("bin/run"))
	head := c.do(http.MethodHead, files+"bin/run", "").is(http.StatusOK).header
	assert.Equal(t, []string{"19", "0755"}, []string{head.Get("Content-Length"), head.Get("Lullwake-Mode")})

	part := c.get(files+"bin/run", "Range", "bytes=10-13").is(http.StatusPartialContent)
	assert.Equal(t, []string{"echo", "bytes 10-13/19"}, []string{part.body, part.header.Get("Content-Range")})
	assert.Equal(t, "ran\n", c.get(files+"bin/run", "Range", "bytes=15-").is(http.StatusPartialContent).body)
	c.get(files+"bin/run", "Range", "bytes=19-").problem(http.StatusRequestedRangeNotSatisfiable, "bad_range", "19 bytes")

	c.put(files+"copy?archive", c.get(files+"bin?archive").is(http.StatusOK).body).is(http.StatusNoContent)
	assert.Equal(t, "ran\n", s.Run("copy/run"))
	list := func(folder string) (paths []string) {
		var listing struct{ Entries []events.Entry }
		c.get(files + folder).is(http.StatusOK).into(&listing)
		for _, entry := range listing.Entries {
			paths = append(paths, entry.Path)
		}
		return paths
	}
	assert.Equal(t, []string{"run"}, list("copy/"))
	assert.Equal(t, []string{"bin", "bin/run", "copy", "copy/run"}, list("?recursive"))

	c.remove(files+"copy").problem(http.StatusConflict, "not_empty", "copy")
	c.remove(files + "copy?recursive").is(http.StatusNoContent)
	c.remove(files + "bin/run").is(http.StatusNoContent)
	assert.Equal(t, []string{"bin"}, list("?recursive"))

	outside := filepath.Join(t.TempDir(), "outside")
	c.put(files+outside, "x").problem(http.StatusBadRequest, "bad_request", "%2F")
	c.put(files+"%2F"+outside[1:], "absolute").is(http.StatusNoContent)
	content, err := os.ReadFile(outside)
	require.NoError(t, err)
	assert.Equal(t, "absolute", string(content))
}

func TestFileRefusals(t *testing.T) {
	c := calling(t).as("small")
	s := c.probe("small", c.stack.NewSession(t).Session)
	files := pathOf(s.Session) + "/files/"

	// A mistyped name opens nothing.
	c.get(files+"f").problem(http.StatusNotFound, "no_session", s.Session)
	c.remove(files+"f").problem(http.StatusNotFound, "no_session", s.Session)
	c.put(files+"f?mode=999", "").problem(http.StatusBadRequest, "bad_request", "999")
	c.put(files+"a%00b", "").problem(http.StatusBadRequest, "invalid_event", "NUL")
	c.do(http.MethodPut, files+"f", "x", "Content-Range", "bytes 5-5/6").problem(http.StatusBadRequest, "bad_request", "append")
	c.do(http.MethodPut, files+"f", "--b--", "Content-Type", "multipart/form-data; boundary=b").problem(http.StatusBadRequest, "bad_request", "not a form")
	c.remove(files).problem(http.StatusBadRequest, "bad_request", "name the file")
	assert.Empty(t, s.Answers())

	full := strings.Repeat("a", 1024)
	c.put(files+"dir/f", full).is(http.StatusNoContent)
	c.put(files+"dir/f", full+"b").problem(http.StatusRequestEntityTooLarge, "too_large", "1024")
	unannounced := io.MultiReader(strings.NewReader(full + "b"))
	c.send(c.request(http.MethodPut, files+"dir/f", unannounced)).problem(http.StatusRequestEntityTooLarge, "too_large", "1024")
	assert.Equal(t, full, c.get(files+"dir/f").body)

	c.get(files+"missing").problem(http.StatusNotFound, "not_found", "missing")
	c.get(files+"dir").problem(http.StatusConflict, "is_directory", "dir")
	c.put(files+"locked", "").problem(http.StatusForbidden, "denied", "tools.write")
	c.put(files+"new?archive", "no archive").problem(http.StatusBadRequest, "invalid_archive", "")

	s.Exec("sleep 600")
	c.get(files+"dir/f?wait=100ms").problem(http.StatusGatewayTimeout, "no_result", "100ms")
	s.OK(s.Send(&events.SessionClose{Force: true}))
	c.get(files+"dir/f").problem(http.StatusGone, "session_closed", "closed")
}
