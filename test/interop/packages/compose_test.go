//go:build interop

package packages

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/dev/temporal"
	"github.com/lullwake/lullwake/test/harness"
)

// project is the part of a compose file that the tests read.
type project struct {
	Services map[string]service
	// secrets are the variables of .env.
	secrets map[string]string
}

type service struct {
	Image       string
	Build       struct{ Context, Dockerfile string }
	Command     []string
	Environment map[string]string
	Healthcheck struct{ Test []string }
	DependsOn   map[string]struct{ Condition string } `json:"depends_on"`
	PID         string
	Volumes     []struct{ Type, Source, Target string }
	Ports       []struct {
		HostIP    string `json:"host_ip"`
		Published string
		Target    int
	}
}

// composeFile has Compose check the file in a fresh checkout, and returns what it makes of it.
func composeFile(t *testing.T) (p project) {
	t.Helper()
	checkout, compose := snapshot(t), harness.CondaProgram(t, "docker-compose", "docker-compose=5.5.1")
	require.Contains(t, refusal(t, command(t, checkout, compose, "config")), "run sh deploy/compose/secrets.sh")
	run(t, command(t, checkout, "sh", "deploy/compose/secrets.sh"))
	env := read(t, checkout, ".env")
	run(t, command(t, checkout, "sh", "deploy/compose/secrets.sh"))
	require.Equal(t, env, read(t, checkout, ".env"), "a second run keeps them")
	require.Empty(t, run(t, command(t, checkout, "git", "status", "--porcelain")), "git would take them")
	p.secrets = map[string]string{"keys": read(t, checkout, "deploy/compose/lullwake/session-keys")}
	for line := range strings.FieldsSeq(env) {
		name, value, _ := strings.Cut(line, "=")
		p.secrets[name] = value
	}

	var warnings strings.Builder
	config := command(t, checkout, compose, "config", "--format", "json")
	config.Stderr = &warnings
	rendered, err := config.Output()
	require.Empty(t, warnings.String())
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(rendered, &p))
	return p
}

// runsOnce says whether others wait for the service to finish.
func (p project) runsOnce(name string) bool {
	for _, s := range p.Services {
		if s.DependsOn[name].Condition == "service_completed_successfully" {
			return true
		}
	}
	return false
}

func TestTheComposeFileIsPinnedCheckedAndOnLoopback(t *testing.T) {
	t.Parallel()
	p := composeFile(t)
	for name, s := range p.Services {
		images := []string{s.Image}
		if s.Image == "" {
			images = regexp.MustCompile(`(?m)^FROM \S+`).FindAllString(read(t, s.Build.Context, s.Build.Dockerfile), -1)
			require.NotEmpty(t, images, name)
		}
		for _, image := range images {
			assert.Regexp(t, `(:v?\d+\.\d+\.\d+|^postgres:\d+\.\d+)(-alpine)?$`, image, name)
		}
		for _, port := range s.Ports {
			assert.Equal(t, "127.0.0.1", port.HostIP, name)
		}
		assert.Equal(t, p.runsOnce(name), len(s.Healthcheck.Test) == 0, "the health check of %s", name)
	}
	// With processes of its own, the watcher would take every sandbox for dead.
	assert.Equal(t, "service:worker", p.Services["watcher"].PID)

	// The versions are those that the tests run.
	pinned, err := temporal.Pinned(t.Context(), io.Discard)
	require.NoError(t, err)
	version := strings.TrimPrefix(filepath.Base(pinned), "temporal-server-v")
	assert.Equal(t, "temporalio/server:"+version, p.Services["temporal"].Image)
	assert.Equal(t, "temporalio/admin-tools:"+version, p.Services["temporal-schema"].Image)
	assert.Equal(t, "nats:"+server.VERSION+"-alpine", p.Services["nats"].Image)
}

func TestNoTwoCheckoutsShareASecret(t *testing.T) {
	t.Parallel()
	one, other := composeFile(t).secrets, composeFile(t).secrets
	require.Len(t, one, 5)
	for name, secret := range one {
		assert.NotEqual(t, other[name], secret, name)
	}
}

func TestTheComposeFileRunsASession(t *testing.T) {
	t.Parallel()
	e := newEngine(t, composeFile(t))
	traced := receiveTraces(t, e.address("jaeger")+":4318")
	e.up()

	// As docs/install.md has it.
	natsURL := "LULLWAKE_NATS_URL=nats://lullwake:" + e.secrets["NATS_PASSWORD"] + "@" + e.published("4222")
	for _, stranger := range []string{"", "lullwake:lullwake@"} {
		_, err := nats.Connect("nats://" + stranger + e.published("4222"))
		require.ErrorIs(t, err, nats.ErrAuthorization)
	}
	cli := func(args ...string) *exec.Cmd {
		return with(command(t, t.TempDir(), append([]string{harness.Binary(t, "lullwake")}, args...)...), natsURL)
	}
	sleepAndWake(t, cli, func() {
		e.down()
		e.up()
	})

	report, _ := cli("doctor", "nats", "--provider=local").Output() // Other findings are not this test's.
	assert.Contains(t, string(report), "ok    snapshots: a worker wrote")

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+e.published("8422")+"/v1/sessions/demo", nil)
	require.NoError(t, err)
	request.Host = "localhost:8422"
	request.Header.Set("Authorization", "Bearer "+e.secrets["GATEWAY_TOKEN"])
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusOK, response.StatusCode)

	// An edit to the profile file puts sessions behind the broker, which knows their keys.
	profiles := e.localize("worker", "/etc/lullwake/profiles.yaml")
	write(t, profiles, read(t, profiles)+"  closed:\n    egress: {}\n", 0o644)
	await(t, "the new profile", e.running["worker"], func() error {
		said, _ := cli("exec", "--profile=closed", "out", "--", filepath.Join(e.bin, "wget"), "-O-", "http://"+e.address("jaeger")+":4318").CombinedOutput()
		if !bytes.Contains(said, []byte("403 Forbidden")) {
			return fmt.Errorf("the broker did not refuse: %s", said)
		}
		return nil
	})

	assert.Eventually(t, traced.Load, harness.Patience, 100*time.Millisecond, "the worker sent no spans")
}

// receiveTraces stands in for Jaeger, and notes when the worker's spans arrive.
func receiveTraces(t *testing.T, address string) *atomic.Bool {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	require.NoError(t, err)
	var traced atomic.Bool
	receiver := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); r.URL.Path == "/v1/traces" && bytes.Contains(body, []byte("lullwake-worker")) {
			traced.Store(true)
		}
	})}}
	receiver.Start()
	t.Cleanup(receiver.Close)
	return &traced
}
