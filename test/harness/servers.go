package harness

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/dev/child"
	"github.com/lullwake/lullwake/internal/dev/ports"
	"github.com/lullwake/lullwake/internal/dev/temporal"
)

// OwnNATS gives the stack a NATS to itself, which the test may stop.
func OwnNATS() Option { return func(o *options) { o.ownNATS = true } }

// OwnTemporal gives the stack a Temporal to itself, which the test may stop. It takes seconds of CPU to start.
func OwnTemporal() Option { return func(o *options) { o.ownTemporal = true } }

// Durable gives the stack both servers to itself, and has them sync every write to disk.
func Durable() Option {
	return func(o *options) { o.durable, o.ownNATS, o.ownTemporal = true, true, true }
}

// TemporalFlags lead a program to the stack's namespace.
func (s *Stack) TemporalFlags() []string {
	return []string{"--temporal-address", s.TemporalAddress, "--temporal-namespace", s.TemporalNamespace}
}

// SyncNATS says whether the stack's own NATS syncs every write, from its next start on.
func (s *Stack) SyncNATS(always bool) {
	interval := "2m" // the server's default
	if always {
		interval = "always"
	}
	s.configureNATS(fmt.Sprintf("sync_interval: %q", interval), fmt.Sprintf("authorization { user: test, password: %q }", natsPassword))
}

var natsPassword = "p" + rand.Text()

func natsURL(user, address string) string {
	return fmt.Sprintf("nats://%s:%s@%s", user, natsPassword, address)
}

func (s *Stack) configureNATS(jetStream, users string) {
	text := fmt.Sprintf("jetstream { store_dir: %q, %s }\n%s\n", s.path("nats"), jetStream, users)
	require.NoError(s.t, os.WriteFile(s.path("nats.conf"), []byte(text), 0o600))
}

// startNATS starts the server that configureNATS has described.
func (s *Stack) startNATS() (address string) {
	block, err := ports.Reserve(0)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = block.Close() })
	s.NATS = s.program("nats", Binary(s.t, "nats-server"), "Server is ready", []string{
		"--addr", "127.0.0.1", "--port", fmt.Sprint(block.Port(0)), "--config", s.path("nats.conf"),
	})
	s.NATS.env = []string{"GOGC=800", "GOMEMLIMIT=512MiB"} // as the component nats has
	s.processes = append(s.processes, s.NATS)
	s.NATS.Start()
	return ports.Address(block.Port(0))
}

// booting lets one Temporal start at a time: one that is starved of CPU as it starts gives up.
var booting sync.Mutex

func (s *Stack) startTemporal(durable bool) *temporal.Server {
	server, err := temporal.Open(context.Background(), temporal.Config{Dir: s.path("temporal"), NoSync: !durable, Progress: os.Stderr})
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = server.Close() })
	s.Temporal = &Process{t: s.t, name: "temporal", logPath: server.LogPath(), launch: func() (*child.Process, func() bool, error) {
		booting.Lock()
		defer booting.Unlock()
		run, err := server.Start(context.Background())
		return run, func() bool { return true }, err
	}}
	s.processes = append(s.processes, s.Temporal)
	s.Temporal.Start()
	return server
}

// findServers gives the stack a NATS account and a Temporal namespace that no other stack uses.
// Without [Main] nothing would end shared servers, so then they are the stack's own.
func (s *Stack) findServers(o options) {
	if o.ownNATS || whole == nil {
		s.SyncNATS(o.durable)
		s.NATSURL = natsURL("test", s.startNATS())
	} else {
		s.NATSURL = common.account(s)
		s.NATS = &Process{t: s.t, name: "a NATS of this stack's own (see OwnNATS)"}
	}
	if o.ownTemporal || whole == nil {
		s.TemporalAddress, s.TemporalNamespace = s.startTemporal(o.durable).Address(), temporal.Namespace
		return
	}
	server := common.temporalServer(s)
	s.TemporalAddress, s.TemporalNamespace = server.Address(), UniqueName()
	s.Temporal = &Process{t: s.t, name: "a Temporal of this stack's own (see OwnTemporal)"}
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	require.NoError(s.t, server.AddNamespace(ctx, s.TemporalNamespace))
}

const (
	// accountsPerNATS are made as the server starts. A run that needs more starts another.
	accountsPerNATS = 64
	// accountGiB is only a limit. Without one, the first ingest would reserve half of the server's.
	accountGiB = 16
)

// common is the servers that a package's stacks share. Each starts when it is first needed.
var common commonServers

type commonServers struct {
	mu           sync.Mutex
	natsAddress  string
	accountsLeft int
	temporal     *temporal.Server
}

// account returns the URL of an account that has never been used.
func (c *commonServers) account(user *Stack) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.accountsLeft == 0 {
		var accounts strings.Builder
		for i := range accountsPerNATS {
			fmt.Fprintf(&accounts, "test%d { jetstream { max_file: %dGB }, users: [{user: test%[1]d, password: %[3]q}] }\n", i, accountGiB, natsPassword)
		}
		isolate(func() {
			host := newStack(whole)
			defer whole.Cleanup(host.stop)
			host.configureNATS(fmt.Sprintf("max_file_store: %dGB", accountsPerNATS*accountGiB), "accounts {\n"+accounts.String()+"}")
			c.natsAddress, c.accountsLeft = host.startNATS(), accountsPerNATS
		})
	}
	require.NotZero(user.t, c.accountsLeft, "the shared NATS did not start")
	c.accountsLeft--
	return natsURL(fmt.Sprint("test", c.accountsLeft), c.natsAddress)
}

func (c *commonServers) temporalServer(user *Stack) *temporal.Server {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.temporal == nil {
		isolate(func() {
			host := newStack(whole)
			defer whole.Cleanup(host.stop)
			c.temporal = host.startTemporal(false)
			host.Temporal.favour()
		})
	}
	require.NotNil(user.t, c.temporal, "the shared Temporal did not start")
	return c.temporal
}
