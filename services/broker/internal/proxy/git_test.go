package proxy

import (
	"crypto/rand"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGitClonesAndPushes(t *testing.T) {
	t.Parallel()
	program, err := exec.LookPath("git")
	if err != nil {
		t.Skip("git is not installed")
	}
	dir := t.TempDir()
	try := func(args ...string) (string, error) {
		cmd := exec.CommandContext(t.Context(), program, append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0"}
		output, err := cmd.CombinedOutput()
		return string(output), err
	}
	git := func(args ...string) string {
		output, err := try(args...)
		require.NoError(t, err, output)
		return output
	}
	git("init", "--bare", "--initial-branch=main", "v1/repo.git")
	backend := &cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=robot"}}
	host := func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/v1/old.git/") {
			http.Redirect(w, r, strings.Replace(r.RequestURI, "old", "repo", 1), http.StatusMovedPermanently)
			return
		}
		// CGI takes no chunks.
		body, _ := io.ReadAll(r.Body)
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(strings.NewReader(string(body))), int64(len(body)), nil
		backend.ServeHTTP(w, r)
	}
	upstream := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "robot" || password != theSecret {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		host(w, r)
	}, overTLS)
	r := startRoute(t, upstream, "username: robot")
	base := "http://" + r.address + api

	proxy := "http.proxy=http://session:" + theKey + "@" + r.address
	git("clone", "-c", proxy, "http://lullwake.internal/routes/api/repo.git", "a")
	// It is over git's http.postBuffer, so it goes in chunks.
	large := make([]byte, 2<<20)
	rand.Read(large)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "a", "large"), large, 0o600))
	git("-C", "a", "add", ".")
	git("-C", "a", "commit", "-m", "Add a file")
	git("-C", "a", "push", "origin", "HEAD:main")
	_, requests := upstream.seen()
	assert.True(t, slices.ContainsFunc(requests, func(r *http.Request) bool { return r.ContentLength < 0 }), "no request was chunked")

	git("clone", base+"/old.git", "b")
	assert.Equal(t, git("-C", "a", "rev-parse", "HEAD"), git("-C", "b", "rev-parse", "HEAD"))
	git("clone", "-c", proxy, "http://lullwake.internal/routes/api/old.git", "c")
	output, _ := try("ls-remote", base+"x/repo.git")
	assert.Contains(t, output, `has no route "apix"`)

	// As a proxy's client, git sends its key only after a 407.
	open := serve(t, host, overTLS)
	r.reconfigure(`allow: "127.0.0.1:`+open.port+`"`, "")
	git("-c", proxy, "-c", "http.sslCAInfo="+filepath.Join(r.dir, "ca.pem"), "ls-remote", open.URL+"/v1/repo.git")
	r.logged("egress allowed", "CONNECT")
}
