package connections

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/test/harness"
)

// servers is for its Temporal, in which each test has a task queue of its own.
var servers = harness.Share(harness.Without(harness.Ingest), harness.Without(harness.Worker), harness.Without(harness.Watcher))

func TestMain(m *testing.M) { harness.Main(m) }

var (
	allServices   = []string{"ingest", "worker", "watcher", "gateway", "broker"}
	natsUsers     = []string{"ingest", "worker", "gateway", "broker"}
	temporalUsers = []string{"ingest", "worker", "watcher"}
)

const profiles = `
tenants:
  default:
    tokens: {test: {sha256: %s}}
    profiles: default
  acme: {profiles: default}
  acme_2: {profiles: default}
profiles:
  default:
    harness: {kind: command, command: "echo heard"}
`

// A site is one installation. All its programs get the same variables, as they would from a ConfigMap.
type site struct {
	*testing.T
	Files
	ctx context.Context
	env []string

	natsAddress, gatewayAddress, token string
}

func newSite(t *testing.T) *site {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*harness.Patience)
	t.Cleanup(cancel)
	s := &site{T: t, Files: NewFiles(t), ctx: ctx, natsAddress: FreeAddress(t), gatewayAddress: FreeAddress(t), token: "lwk_" + rand.Text() + rand.Text()}
	t.Cleanup(func() { harness.StopRunners(t, s.Path("local")) })
	s.set("NATS_URL=nats://"+s.natsAddress, "TEMPORAL_ADDRESS="+servers.Stack(t).TemporalAddress, "TASK_QUEUE="+harness.UniqueName(),
		"PROVIDER=local", "LOCAL_DIR="+s.Path("local"), "LOCAL_RUNNER="+harness.Binary(t, "lullwake-runner"), "REAP_INTERVAL=0",
		"CONFIG="+s.Write("profiles.yaml", fmt.Sprintf(profiles, catalog.HashToken(s.token))),
		"LISTEN="+s.gatewayAddress, "PROXY_LISTEN=127.0.0.1:0", "KEY_SECRET_FILE="+s.Write("key-secret", rand.Text()+rand.Text()))
	return s
}

// set takes variables without their prefix. The last of a name wins.
func (s *site) set(settings ...string) { s.env = s.with(settings...) }

func (s *site) with(settings ...string) []string {
	env := slices.Clone(s.env)
	for _, setting := range settings {
		env = append(env, "LULLWAKE_"+setting)
	}
	return env
}

func (s *site) startNATS(config string) *harness.Process {
	path := s.Write("nats.conf", fmt.Sprintf("listen: %q\njetstream { store_dir: %q }\n%s", s.natsAddress, s.Path("nats"), config))
	server := harness.Launch(s, nil, "nats-server", "--config", path)
	server.AwaitReady()
	return server
}

func (s *site) launch(names ...string) map[string]*harness.Process {
	services := map[string]*harness.Process{}
	for _, name := range names {
		services[name] = harness.Launch(s, s.env, "lullwake-"+name)
	}
	return services
}

func (s *site) start(names ...string) map[string]*harness.Process {
	services := s.launch(names...)
	for _, service := range services {
		service.AwaitReady()
	}
	return services
}

// requireStops starts a service with more settings, and requires it to exit and to say each of words.
func (s *site) requireStops(name string, settings []string, code int, words ...string) (log string) {
	s.Helper()
	service := harness.Launch(s, s.with(settings...), "lullwake-"+name)
	assert.Equal(s, code, service.AwaitExit(), "%s with %s", name, settings)
	for _, word := range words {
		assert.Contains(s, service.Log(), word, "%s with %s", name, settings)
	}
	return service.Log()
}

func (s *site) command(settings []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.ctx, harness.Binary(s, "lullwake"), args...)
	cmd.Dir, cmd.Env = s.dir, append(harness.Environ(), s.with(settings...)...)
	return cmd
}

// requireWorks runs a command in a new session, through the CLI.
func (s *site) requireWorks() (session string) {
	s.Helper()
	session = harness.UniqueName()
	output, err := s.command(nil, "exec", session, "--", "echo hi").CombinedOutput()
	require.NoError(s, err, "%s", output)
	require.Equal(s, "hi\n", string(output))
	return session
}

// requireGatewaySees makes the gateway use its connection for the tenant, which is not its first.
func (s *site) requireGatewaySees(session string) {
	s.Helper()
	request, err := http.NewRequestWithContext(s.ctx, http.MethodGet, "http://"+s.gatewayAddress+"/v1/sessions/"+session, nil)
	require.NoError(s, err)
	request.Header.Set("Authorization", "Bearer "+s.token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(s, err)
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	require.Equal(s, http.StatusOK, response.StatusCode, "%s", body)
	require.Contains(s, string(body), session)
}
