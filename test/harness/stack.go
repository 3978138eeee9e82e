// Package harness starts a real Lullwake for a test: NATS, Temporal, and ingest, worker and
// watcher, each a process of its own. Sandboxes are local, or with the build tag "cluster" pods
// in the cluster of $KUBECONFIG.
//
//	stack := harness.Start(t, harness.WithFlags(harness.Worker, "--idle-timeout=2s"))
//	session := stack.Session(t, "demo")
//	id := session.Exec("sleep 1; echo hi")
//	stack.Worker.Kill()
//	stack.Worker.Start()
//	require.Equal(t, events.OutcomeOK, session.Result(id).Outcome)
//	session.AwaitState(events.StateSuspended)
//
// A data race or panic in a service fails the test, and a failed test shows the logs.
// The stacks of a package share one NATS and one Temporal, with an account and a namespace each:
// see [Main]. Tests that disturb no service can use one stack together: see [Share].
package harness

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"k8s.io/client-go/rest"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/service"
)

// Patience bounds every wait. Only a failing test uses it up.
const Patience = 90 * time.Second

const pollInterval = 50 * time.Millisecond

// Service names one of Lullwake's services.
type Service string

// The services.
const (
	Ingest  Service = "ingest"
	Worker  Service = "worker"
	Watcher Service = "watcher"
	Gateway Service = "gateway"
)

type options struct {
	config  string
	flags   map[Service][]string
	stopped []Service
	gateway bool
	inPods  bool
	local   bool

	ownNATS, ownTemporal, durable bool
	// snapshots is the worker's environment for its store, if that is not the stack's own folder.
	snapshots []string
}

// Option changes a stack.
type Option func(*options)

func collect(opts []Option) options {
	o := options{flags: map[Service][]string{}}
	for _, apply := range opts {
		apply(&o)
	}
	return o
}

// WithConfig gives the YAML of tenants and profiles.
func WithConfig(yaml string) Option { return func(o *options) { o.config = yaml } }

// WithFlags adds flags to a service. They win over the harness's own.
func WithFlags(s Service, flags ...string) Option {
	return func(o *options) { o.flags[s] = append(o.flags[s], flags...) }
}

// Without leaves a service for the test to start.
func Without(s Service) Option { return func(o *options) { o.stopped = append(o.stopped, s) } }

// Local keeps the sandboxes local, even with the build tag "cluster".
func Local() Option { return func(o *options) { o.local = true } }

// Stack is a running Lullwake.
type Stack struct {
	Ingest, Worker, Watcher *Process
	// NATS and Temporal can be stopped only if they are the stack's own.
	NATS, Temporal *Process

	// NATSURL includes credentials. Conn reconnects for ever.
	NATSURL string
	Conn    *nats.Conn

	TemporalAddress, TemporalNamespace string
	TemporalClient                     client.Client

	// Gateway, its HTTPURL and the default tenant's Token are set by WithGateway.
	Gateway        *Process
	HTTPURL, Token string
	// ConfigFile is the profile file, which the services follow.
	ConfigFile string

	// SnapshotDir is the folder that holds the snapshots, unless an option has said otherwise.
	SnapshotDir string
	// LocalDir is the local provider's folder. It is empty on Kubernetes.
	LocalDir string
	// REST and Installation are set on Kubernetes.
	REST         *rest.Config
	Installation string
	// Pods is set by Deploy.
	Pods *Deployment

	t         testing.TB
	dir       string
	processes []*Process
	// withTokens gives each tenant in the profile file a token.
	withTokens bool
}

// Start starts a stack that ends with the test.
func Start(t testing.TB, opts ...Option) *Stack {
	t.Helper()
	o := collect(opts)
	if o.inPods {
		return Deploy(t, opts...)
	}
	s := newStack(t)
	s.withTokens, s.ConfigFile = o.gateway, s.path("config.yaml")
	s.SetConfig(o.config)
	sandboxFlags := append(s.prepareSandboxes(o.local), "--config", s.ConfigFile)
	// Registered last, so that the processes end before their ports and sandboxes are given up.
	defer t.Cleanup(s.stop)
	s.findServers(o)
	s.connect()

	natsFlags := []string{"--nats-url", s.NATSURL}
	s.Ingest = s.service(Ingest, natsFlags, o.flags[Ingest])
	s.Worker = s.service(Worker, natsFlags, sandboxFlags, o.flags[Worker])
	s.giveSnapshotStore(o)
	s.Watcher = s.service(Watcher, sandboxFlags, o.flags[Watcher])
	services := []*Process{s.Ingest, s.Worker, s.Watcher}
	if o.gateway {
		s.Gateway, s.HTTPURL = s.gateway(string(Gateway), o.flags[Gateway])
		s.Token, services = TokenFor(catalog.DefaultName), append(services, s.Gateway)
	}
	s.processes = slices.Concat(services, s.processes)
	services = slices.DeleteFunc(services, func(p *Process) bool {
		return slices.Contains(o.stopped, Service(p.name))
	})
	for _, p := range services {
		p.Launch()
	}
	for _, p := range services {
		p.AwaitReady()
	}
	return s
}

func newStack(t testing.TB) *Stack { return &Stack{t: t, dir: t.TempDir()} }

// AddWorker starts a second worker like the first.
func (s *Stack) AddWorker() *Process {
	s.t.Helper()
	p := s.program(fmt.Sprintf("worker-%d", len(s.processes)), Binary(s.t, "lullwake-worker"), readyLine, s.Worker.args)
	p.env, s.processes = s.Worker.env, slices.Insert(s.processes, 0, p)
	p.Start()
	return p
}

const readyLine = `"message":"` + service.ReadyMessage + `"`

func (s *Stack) service(name Service, flags ...[]string) *Process {
	args := append(s.TemporalFlags(), slices.Concat(flags...)...)
	return s.program(string(name), Binary(s.t, "lullwake-"+string(name)), readyLine, args)
}

func (s *Stack) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Stack) connect() {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	var err error
	s.Conn, err = (&service.NATS{URL: s.NATSURL, Name: "test"}).Connect(ctx)
	require.NoError(s.t, err)
	s.t.Cleanup(s.Conn.Close)
	s.TemporalClient, err = (&service.Temporal{Address: s.TemporalAddress, Namespace: s.TemporalNamespace}).Connect(ctx)
	require.NoError(s.t, err)
	s.t.Cleanup(s.TemporalClient.Close)
}

func (s *Stack) stop() {
	var problems []error
	for _, p := range s.processes {
		problems = append(problems, p.end(), Crash(p.name, p.Log()))
	}
	if err := errors.Join(problems...); err != nil {
		s.t.Error(err)
	}
	if s.t.Failed() {
		s.t.Log(s.logs())
	}
}

func (s *Stack) logs() string {
	var text strings.Builder
	for _, p := range s.processes {
		lines := 60
		if p == s.NATS || p == s.Temporal {
			lines = 3
		}
		fmt.Fprintf(&text, "\n--- the end of the log of %s ---\n%s", p.name, lastLines(p.Log(), lines))
	}
	return text.String()
}
