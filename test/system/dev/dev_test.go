//go:build !cluster && !interop

package dev

import (
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/dev/connection"
	"github.com/lullwake/lullwake/internal/jsonfile"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestRunningDev(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.env = append(f.env, "HOST_SECRET=hunter2", "TEMPORAL_SERVICES=nonsense")
	profiles := filepath.Join(t.TempDir(), "profiles.yaml")
	require.NoError(t, os.WriteFile(profiles, []byte("profiles: {default: {}, hasty: {commandTimeout: 100ms}}"), 0o600))
	dev := f.start("--idle-timeout=1s", "--config", profiles)
	natsURL, err := url.Parse(dev.NATSURL)
	require.NoError(t, err)
	password, _ := natsURL.User.Password()

	// The host's environment stays out, and --idle-timeout applies.
	session := dev.session("demo")
	env := session.Run("env")
	assert.Contains(t, env, "LULLWAKE_WORKSPACE="+f.dir)
	assert.NotContains(t, env, "hunter2")
	session.AwaitState(events.StateSuspended)

	// --config applies.
	hasty := dev.session("hasty")
	hasty.SendAs("1", &events.Exec{Command: events.Command{Line: "sleep 600"}}, map[string]string{"profile": "hasty"})
	assert.Equal(t, events.OutcomeTimeout, hasty.Result("1").Outcome)

	// Both ports need the credentials, which only the owner can read.
	for _, name := range []string{".", connection.FileName, "dev.json", "dev.log", "nats", "temporal"} {
		info, err := os.Stat(f.path(name))
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, name)
	}
	for _, stranger := range []string{natsURL.Host, natsURL.User.Username() + ":wrong@" + natsURL.Host} {
		_, err = nats.Connect("nats://" + stranger)
		assert.ErrorIs(t, err, nats.ErrAuthorization)
	}
	assert.Equal(t, http.StatusUnauthorized, dev.get("/v1/sessions/demo", "", ""))
	assert.Equal(t, http.StatusUnauthorized, dev.get("/v1/sessions/demo", "wrong", ""))
	assert.Equal(t, http.StatusOK, dev.get("/v1/sessions/demo", dev.Token, ""))

	// The gateway serves, under loopback's names only.
	for _, path := range []string{"/healthz", "/openapi.json", "/"} {
		assert.Equal(t, http.StatusOK, dev.get(path, "", "localhost"), path)
	}
	assert.Equal(t, http.StatusMisdirectedRequest, dev.get("/", "", "rebound.example"))

	// A bad edit of the profile file is reported on the terminal, and a good one takes effect.
	require.NoError(t, os.WriteFile(profiles, []byte("profiles:\n  default: {idle: 1s}"), 0o600))
	require.True(t, dev.says(`line 2: unknown key`, 1))
	assert.Equal(t, http.StatusOK, dev.get("/v1/sessions/demo", dev.Token, ""))
	require.NoError(t, os.WriteFile(profiles, []byte("tenants: {default: {tokens: {ci: {sha256: "+catalog.HashToken("added")+"}}}}"), 0o600))
	require.True(t, dev.says(catalog.ReloadedMessage, 1))
	assert.Equal(t, http.StatusOK, dev.get("/v1/token", "added", ""))

	// A second dev is refused, and leaves the first alone.
	assert.Contains(t, f.refusal(), "in use by another lullwake dev, process "+strconv.Itoa(dev.Pid()))

	// The suggested command works as it is printed.
	_, suggestion, _ := strings.Cut(dev.output(), "Try: ")
	suggestion, _, _ = strings.Cut(suggestion, "\n")
	shell := exec.Command("/bin/sh", "-c", suggestion)
	shell.Env = append(harness.Environ(), "PATH="+filepath.Dir(harness.Binary(t, "lullwake")))
	output, err := shell.Output()
	require.NoError(t, err)
	assert.Equal(t, "hello\n", string(output))

	dev.stop()
	assert.NoFileExists(t, f.path(connection.FileName))
	assert.Contains(t, dev.output(), "no security boundary")
	log, err := os.ReadFile(f.path("dev.log"))
	require.NoError(t, err)
	before, after, found := strings.Cut(dev.output(), dev.HTTPURL+"/#token="+dev.Token)
	assert.True(t, found, "there is no link to the dashboard")
	for _, secret := range []string{password, dev.Token} {
		assert.NotContains(t, before+after+string(log), secret)
	}
}

// get returns the status of a request to the gateway. The token and the host may be empty.
func (r *run) get(path, token, host string) int {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, r.HTTPURL+path, nil)
	require.NoError(r.t, err)
	request.Host = host
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(r.t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestStateSurvivesARestart(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	first := f.start()
	before := first.session("demo")
	addLine := &events.Exec{Command: events.Command{Line: "echo x >> f"}}
	before.SendAs("once", addLine, nil)
	before.OK("once")
	first.stop()

	f.env = append(f.env, "LULLWAKE_DIR="+t.TempDir()) // The flag wins.
	second := f.start("--dir", f.dir)
	after := second.session("demo")
	after.SendAs("once", addLine, nil)
	after.AwaitResults("once", 2)
	assert.Equal(t, "x\n", after.Run("cat f"))
	assert.Equal(t, first.Token, second.Token)
}

func TestFolderKeepsItsProviderAndFormat(t *testing.T) {
	t.Parallel()
	f, other := newFolder(t), newFolder(t)
	var manifest, otherManifest map[string]any
	f.start().Kill()
	other.start().Kill()
	require.NoError(t, jsonfile.Read(f.path("dev.json"), &manifest))
	require.NoError(t, jsonfile.Read(other.path("dev.json"), &otherManifest))
	for _, key := range []string{"installation", "token", "natsPassword", "keySecret"} {
		assert.NotEqual(t, manifest[key], otherManifest[key], key)
	}

	assert.Contains(t, f.refusal("--provider=kubernetes"), "live on the local provider")
	assert.NoFileExists(t, f.path(connection.FileName), "the killed dev's file misleads clients")

	manifest["format"] = 3
	require.NoError(t, jsonfile.Write(f.path("dev.json"), manifest))
	assert.Contains(t, f.refusal(), "has format 3 and this lullwake knows only 2")
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	port := strconv.Itoa(taken.Addr().(*net.TCPAddr).Port)
	profiles := filepath.Join(t.TempDir(), "profiles.yaml")
	require.NoError(t, os.WriteFile(profiles, []byte("profiles:\n  default:\n    idle: 1s\n"), 0o600))

	f := newFolder(t)
	f.env = append(f.env, "KUBERNETES_SERVICE_HOST=", "KUBECONFIG="+filepath.Join(t.TempDir(), "none"))
	assert.Contains(t, f.refusal("--provider=kubernetes"), "set KUBECONFIG")
	assert.NoFileExists(t, f.path("dev.json"), "a provider that never worked must not own the folder")

	assert.Contains(t, f.refusal("--nats-port", port), "port "+port+", for NATS, is in use: choose another with --nats-port")
	assert.Contains(t, f.refusal("--http-port", port), "port "+port+", for HTTP, is in use: choose another with --http-port")
	assert.Contains(t, f.refusal("--proxy-listen", taken.Addr().String()), "choose another --proxy-listen")
	assert.Contains(t, f.refusal("--proxy-url=http://127.0.0.1:"+port), "needs --proxy-listen")
	assert.Contains(t, f.refusal("--proxy-url=127.0.0.1:"+port), "must be like http://HOST:PORT")
	assert.Contains(t, f.refusal("--nats-port=65536"), "from 0 to 65535")
	assert.Contains(t, f.refusal("--provider=docker"), "one of local, kubernetes")
	assert.Contains(t, f.refusal("--idle-timeout=soon"), `"soon" is not a duration`)
	assert.Contains(t, f.refusal("--config", profiles), profiles+`: line 3: unknown key "idle"`)
	assert.Contains(t, f.refusal("--dir", profiles), "not a directory")
}

func TestHalfMadeDatabaseIsReplaced(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	require.NoError(t, os.MkdirAll(f.path("temporal"), 0o700))
	require.NoError(t, os.WriteFile(f.path("temporal/temporal.db"), []byte("SQLite format 3\x00cut short"), 0o600))
	f.start().Kill()

	// A database that was once whole is never thrown away.
	require.NoError(t, os.RemoveAll(f.path("temporal/temporal.db-wal")))
	require.NoError(t, os.Remove(f.path("temporal/temporal.db")))
	require.NoError(t, os.WriteFile(f.path("temporal/temporal.db"), []byte(strings.Repeat("damaged ", 1000)), 0o600))
	refusal := f.refusal()
	assert.Contains(t, refusal, "Temporal stopped")
	assert.Contains(t, refusal, "not a database")
}
