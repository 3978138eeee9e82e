package gateway

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/test/harness"
)

func (b envdBox) upload(path, content string, headers ...string) reply {
	b.t.Helper()
	return b.send("POST", "/files?path="+url.QueryEscape(path), strings.NewReader(content), append(headers, "Content-Type", "application/octet-stream")...)
}

// uploadForm takes names and contents in turn.
func (b envdBox) uploadForm(address string, files ...string) reply {
	b.t.Helper()
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for i := 0; i < len(files); i += 2 {
		part, err := form.CreateFormFile("file", files[i])
		require.NoError(b.t, err)
		_, _ = io.WriteString(part, files[i+1])
	}
	require.NoError(b.t, form.Close())
	return b.send("POST", address, &body, "Content-Type", form.FormDataContentType())
}

func (b envdBox) entry(method, body string) envdEntry {
	b.t.Helper()
	var got struct{ Entry envdEntry }
	b.rpc(method, "%s", body).is(http.StatusOK).into(&got)
	return got.Entry
}

// listed returns paths below home.
func (b envdBox) listed(home, folder string, depth int) (paths []string) {
	b.t.Helper()
	var got struct{ Entries []envdEntry }
	b.rpc("ListDir", `{"path":%q,"depth":%d}`, folder, depth).is(http.StatusOK).into(&got)
	for _, e := range got.Entries {
		paths = append(paths, strings.TrimPrefix(e.Path, home+"/"))
	}
	return paths
}

func TestEnvdWorksOnFiles(t *testing.T) {
	b := calling(t).newEnvdBox("base")
	home := b.output("printf %s $HOME")

	assert.JSONEq(t, fmt.Sprintf(`[{"name":"x","path":"%s/a/b/x","type":"file"},{"name":"a-\"1\"","path":"%[1]s/a-\"1\"","type":"file"}]`, home),
		b.uploadForm("/files", "a/b/x", "one", "~/a-%221%22", "").is(http.StatusOK).body)
	b.output("chmod 640 a/b/x; ln -s b/x a/link")
	e := b.entry("Stat", `{"path":"a/b/x"}`)
	assert.NotEmpty(t, e.ModifiedTime)
	assert.Equal(t, envdEntry{
		Name: "x", Type: "FILE_TYPE_FILE", Path: home + "/a/b/x", Size: "3", Mode: 0o640, Permissions: "-rw-r-----",
		Owner: b.output("printf %s $(id -un)"), Group: b.output("printf %s $(id -gn)"), ModifiedTime: e.ModifiedTime,
	}, e)
	e = b.entry("Stat", `{"path":"a/link"}`)
	assert.Equal(t, []string{"FILE_TYPE_SYMLINK", home + "/a/b/x"}, []string{e.Type, e.SymlinkTarget})
	b.rpc("Stat", `{"path":"a/b/x/y"}`).is(http.StatusNotFound).coded("not_found", "a/b/x/y")

	assert.Equal(t, []string{"a", `a-"1"`}, b.listed(home, "", 0))
	assert.Equal(t, []string{"a", "a/b", "a/link", `a-"1"`}, b.listed(home, ".", 2))
	b.rpc("ListDir", `{"path":"a/b/x"}`).coded("invalid_argument", "a/b/x")

	assert.Equal(t, "FILE_TYPE_DIRECTORY", b.entry("MakeDir", `{"path":"c/d"}`).Type)
	b.rpc("MakeDir", `{"path":"c/d"}`).is(http.StatusConflict).coded("already_exists", "c/d")
	b.rpc("MakeDir", `{"path":"a/b/x"}`).coded("invalid_argument", "a/b/x")
	b.rpc("Move", `{"source":"a/b/x","destination":"c"}`).coded("invalid_argument", "folder")
	assert.Equal(t, home+"/e/y", b.entry("Move", `{"source":"a/b/x","destination":"e/y"}`).Path)
	b.rpc("Move", `{"source":"a/b/x","destination":"z"}`).coded("not_found", "a/b/x")
	for range 2 {
		b.rpc("Remove", `{"path":"a"}`).is(http.StatusOK)
	}
	b.send("GET", "/files?path=a/link", nil).is(http.StatusNotFound)
	b.send("GET", "/files?path=c", nil).is(http.StatusBadRequest)
	assert.Contains(t, b.send("GET", "/files?path=e/y&username=root", nil).is(http.StatusBadRequest).body, "root")
	assert.Equal(t, "ne", b.send("GET", "/files?path=e/y", nil, "Range", "bytes=1-").is(http.StatusPartialContent).body)
}

func TestEnvdListsMoreThanOneResultHolds(t *testing.T) {
	b := calling(t).newEnvdBox("base")
	long := strings.Repeat("n", 240)
	home := b.output("mkdir -p many/z && cd many && touch z/last $(seq -f " + long + "%04g 1500); printf %s $HOME")
	paths := b.listed(home, ".", 3)
	require.Len(t, paths, 1503)
	for i, path := range paths[1:1501] {
		require.Equal(t, fmt.Sprintf("many/%s%04d", long, i+1), path)
	}
	assert.Equal(t, "many/z/last", paths[1502])
}

func TestEnvdMovesContentAndMetadata(t *testing.T) {
	b := calling(t).newEnvdBox("base")
	content := strings.Repeat(rand.Text(), 20_000)
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(w, content)
	require.NoError(t, w.Close())

	assert.Contains(t, b.upload("big", zipped.String(), "Content-Encoding", "gzip", "X-Metadata-Author", "me").is(http.StatusOK).body, `"metadata":{"author":"me"}`)
	b.upload("big", zipped.String()[:zipped.Len()-4], "Content-Encoding", "gzip").is(http.StatusBadRequest)
	assert.Equal(t, map[string]string{"author": "me"}, b.entry("Move", `{"source":"big","destination":"moved"}`).Metadata)
	got := b.send("GET", "/files?path=moved", nil, "Accept-Encoding", "gzip").is(http.StatusOK)
	unzipped, err := gzip.NewReader(strings.NewReader(got.body))
	require.NoError(t, err)
	read, err := io.ReadAll(unzipped)
	require.NoError(t, err)
	assert.True(t, string(read) == content, "an upload that was cut short has changed nothing")

	// With a second name it is written in place.
	b.output("ln moved twin")
	b.upload("moved", "new", "X-Metadata-Other", "1").is(http.StatusOK)
	assert.Equal(t, map[string]string{"other": "1"}, b.entry("Stat", `{"path":"twin"}`).Metadata)
	b.output("rm twin")
	b.upload("moved", "").is(http.StatusOK)
	assert.Empty(t, b.entry("Stat", `{"path":"moved"}`).Metadata)
	b.upload("moved", "", "X-Metadata-Long", strings.Repeat("x", 4000)).is(http.StatusRequestEntityTooLarge)
}

func TestEnvdHoldsToTheProfile(t *testing.T) {
	b := calling(t).as("small").newEnvdBox("base")
	b.upload("free", "a").is(http.StatusOK)
	b.upload("locked", "a").is(http.StatusForbidden)
	b.rpc("Move", `{"source":"free","destination":"locked"}`).coded("permission_denied", "locked")
	b.upload("free", strings.Repeat("a", 2000)).is(http.StatusRequestEntityTooLarge)
}

func TestEnvdHoldsToTheScopes(t *testing.T) {
	c := calling(t)
	b := c.newEnvdBox("base")
	limited := func(scope string) envdBox {
		key := c.post("/v1/tokens", fmt.Sprintf(`{"session":%q,"scopes":["manage","read",%q]}`, b.id, scope)).is(http.StatusOK).field("token")
		connected := envdBox{caller: b.caller}.send("POST", "/v2/sandboxes/"+b.id+"/connect", strings.NewReader(`{}`), "X-API-Key", key).is(http.StatusOK)
		return envdBox{b.caller, b.id, connected.field("envdAccessToken")}
	}
	files, exec := limited("files"), limited("exec")
	files.upload("a", "secret").is(http.StatusOK)
	assert.Equal(t, "hi\n", exec.output("echo hi"))

	files.bash("true", "").fails("permission_denied", "exec")
	files.rpc("List", `{}`).coded("permission_denied", "exec")
	files.send("POST", "/execute", strings.NewReader(`{}`)).is(http.StatusForbidden)
	exec.send("GET", "/files?path=a", nil).is(http.StatusForbidden)
	exec.rpc("GetWatcherEvents", `{"watcherId":"any"}`).coded("permission_denied", "files")
}

func TestEnvdTakesSignedURLs(t *testing.T) {
	b := calling(t).newEnvdBox("base")
	stranger := envdBox{caller: b.caller}
	signed := func(operation string, expires time.Duration) string {
		at := time.Now().Add(expires).Unix()
		sum := sha256.Sum256(fmt.Appendf(nil, "a:%s::%s:%d", operation, b.access, at))
		return fmt.Sprintf("/files?path=a&signature=%s&signature_expiration=%d", url.QueryEscape("v1_"+base64.RawStdEncoding.EncodeToString(sum[:])), at)
	}
	read, write := signed("read", time.Hour), signed("write", time.Hour)

	stranger.uploadForm(write, "elsewhere", "one").is(http.StatusOK)
	got := stranger.send("GET", read, nil).is(http.StatusOK)
	assert.Equal(t, "one", got.body)
	assert.Equal(t, "*", got.header.Get("Access-Control-Allow-Origin"))
	assert.Contains(t, got.header.Get("Content-Security-Policy"), "sandbox")
	stranger.send("OPTIONS", write, nil, "Origin", "https://app.example", "Access-Control-Request-Method", "POST").is(http.StatusNoContent)
	stranger.uploadForm(write, "a", "two", "b", "three").is(http.StatusBadRequest)
	assert.Equal(t, "a\n", b.output("ls"))

	stranger.uploadForm(read, "a", "four").is(http.StatusUnauthorized)
	for _, wrong := range []string{write, signed("read", -time.Hour), strings.Replace(read, "path=a", "path=b", 1), read + "0", strings.Replace(read, "/files", "/health", 1)} {
		stranger.send("GET", wrong, nil).is(http.StatusUnauthorized)
	}
}

func TestEnvdWatches(t *testing.T) {
	b := calling(t).newEnvdBox("base")
	b.output("mkdir -p w/in; touch file")
	b.stream("WatchDir", `{"path":"none"}`).fails("not_found", "none")
	b.stream("WatchDir", `{"path":"file"}`).fails("invalid_argument", "file")

	s := b.stream("WatchDir", `{"path":"w","recursive":true,"includeEntry":true}`)
	require.NotNil(t, s.next().Start)
	b.upload("w/in/new", "abc").is(http.StatusOK)
	for _, kind := range []string{"CREATE", "WRITE"} {
		change := s.next().Filesystem
		assert.Equal(t, []string{"in/new", "EVENT_TYPE_" + kind, "3"}, []string{change.Name, change.Type, change.Entry.Size})
	}
	b.output("rm w/in/new")
	assert.Equal(t, &envdChange{Name: "in/new", Type: "EVENT_TYPE_REMOVE"}, s.next().Filesystem)

	require.NoError(t, s.body.Close())
	keyed := callerOf(t, b.stack)
	require.Eventually(t, func() bool {
		return strings.Contains(keyed.get(pathOf(b.id)+"/events?kind=result&follow=false").body, `"outcome":"cancelled"`)
	}, harness.Patience, pollEnvd, "the watch ends with its stream")
}

func TestEnvdHandsOutPolledChangesOnceFromAnyReplica(t *testing.T) {
	c, _ := callingReplica(t)
	b := c.newEnvdBox("base")
	replicas := []envdBox{b, b.at(c.stack.HTTPURL)}
	b.rpc("CreateWatcher", `{"path":"none"}`).coded("not_found", "none")
	watcher := b.rpc("CreateWatcher", `{"path":"~"}`).is(http.StatusOK).body

	var seen []envdChange
	for i, name := range []string{"a", "b", "c"} {
		b.output("mkdir " + name)
		require.Eventually(t, func() bool {
			var got struct{ Events []envdChange }
			replicas[i%2].rpc("GetWatcherEvents", "%s", watcher).is(http.StatusOK).into(&got)
			seen = append(seen, got.Events...)
			return len(seen) > i
		}, harness.Patience, pollEnvd)
	}
	const made = "EVENT_TYPE_CREATE"
	assert.Equal(t, []envdChange{{Name: "a", Type: made}, {Name: "b", Type: made}, {Name: "c", Type: made}}, seen)

	replicas[1].rpc("RemoveWatcher", "%s", watcher).is(http.StatusOK)
	b.rpc("GetWatcherEvents", "%s", watcher).coded("not_found", "watcher")
	b.rpc("RemoveWatcher", "%s", watcher).coded("not_found", "watcher")
}
