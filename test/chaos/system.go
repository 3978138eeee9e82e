package chaos

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/dev/temporal"
	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/internal/vault"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
	"github.com/lullwake/lullwake/test/harness/natscluster"
)

const (
	tenant = "chaos"
	spares = 3

	idleTimeout      = 2 * time.Second
	dozeFor          = 4 * time.Second
	heartbeatTimeout = 4 * time.Second
	ackWait          = 4 * time.Second
	streamTimeout    = 5 * time.Second
	spareCheck       = 3 * time.Second
	reapInterval     = 8 * time.Second

	startTimeout = 3 * time.Minute
)

// profiles takes the namespace, the two quotas, the pool, the doze, the harness and the spares of each.
const profiles = `tenants:
  chaos: {namespace: %q, profiles: [default, stowing], quota: {open: %d, awake: %d}}
profiles:
  default: {pool: %[4]q, dozeFor: %[5]s, harness: {kind: command, command: %[6]q}, spares: %[7]d}
  stowing: {pool: %[4]q, dozeFor: %[5]s, harness: {kind: command, command: %[6]q}, spares: %[8]d, sleep: snapshot}
`

// ownFlags give the workers different ways to the runners, so that sessions also pass from one to the other.
var ownFlags = map[string][]string{"worker-1": {"--runner-link=direct"}, "worker-2": {"--runner-link=exec"}}

// system is the installation under test, and connections to its servers.
type system struct {
	namespace                  *namespace
	nats                       *natscluster.Cluster
	temporal, store            *process
	ingests, workers, watchers [2]*process

	js        jetstream.JetStream
	workflows client.Client
	storeKeys []string
	bucket    bucket.Bucket
	vault     *vault.Vault

	// undo is run backwards by stop.
	undo []func() error
}

func (s *system) start(ctx context.Context, config Config) error {
	if err := emptyDir(config.Dir); err != nil {
		return err
	}
	bin, err := build(ctx, config)
	if err != nil {
		return err
	}
	// The first time, this builds Temporal.
	server, err := temporal.Open(ctx, temporal.Config{Dir: filepath.Join(config.Dir, "temporal"), NoSync: true, Progress: os.Stderr})
	if err != nil {
		return err
	}
	s.undo = append(s.undo, server.Close)

	log.Printf("starting the servers and services in %s", config.Dir)
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if s.namespace, err = createNamespace(ctx); err != nil {
		return err
	}
	s.undo = append(s.undo, s.namespace.delete)
	if err := s.namespace.addPool(ctx, sabotagedRunner(config, bin)); err != nil {
		return err
	}
	if err := s.startNATS(ctx, bin, config.Dir); err != nil {
		return err
	}
	if err := s.startTemporal(ctx, server); err != nil {
		return err
	}
	storeURL, err := s.startStore(ctx, config.Dir)
	if err != nil {
		return err
	}
	if err := s.startServices(ctx, config, bin, server.Address(), storeURL); err != nil {
		return err
	}
	return s.openVault(ctx)
}

func (s *system) startNATS(ctx context.Context, bin, dir string) (err error) {
	s.nats, err = natscluster.Start(ctx, natscluster.Config{Binary: filepath.Join(bin, "nats-server"), Dir: filepath.Join(dir, "nats")})
	if err != nil {
		return err
	}
	s.undo = append(s.undo, func() error { s.nats.Close(); return nil })
	conn, err := nats.Connect(s.nats.URL(), nats.MaxReconnects(-1), nats.ReconnectWait(pollInterval))
	if err != nil {
		return err
	}
	s.undo = append(s.undo, func() error { conn.Close(); return nil })
	s.js, err = jetstream.New(conn)
	return err
}

func (s *system) startTemporal(ctx context.Context, server *temporal.Server) (err error) {
	s.temporal = &process{name: "temporal", logPath: server.LogPath(), launch: server.Start}
	s.undo = append(s.undo, s.temporal.kill)
	if err := s.temporal.start(ctx); err != nil {
		return err
	}
	quiet := zerolog.Nop().WithContext(ctx)
	if s.workflows, err = (&service.Temporal{Address: server.Address(), Namespace: temporal.Namespace}).Connect(quiet); err != nil {
		return err
	}
	s.undo = append(s.undo, func() error { s.workflows.Close(); return nil })
	return nil
}

func profilesFile(config Config) string { return filepath.Join(config.Dir, "profiles.yaml") }

func (s *system) writeProfiles(config Config, spares int) error {
	// The quota of awake sessions is met now and then, since sessions stay awake after their turn.
	file, name := profilesFile(config), s.namespace.name
	text := fmt.Appendf(nil, profiles, name, config.Sessions, 2*config.Active, poolName, dozeFor, turnScript(name), spares-spares/2, spares/2)
	return errors.Join(os.WriteFile(file+".next", text, 0o644), os.Rename(file+".next", file))
}

func (s *system) startServices(ctx context.Context, config Config, bin, temporalAddress, storeURL string) error {
	if err := s.writeProfiles(config, spares); err != nil {
		return err
	}
	bus := []string{"--nats-url", s.nats.URL()}
	sandboxes := []string{"--kubeconfig", cluster.Kubeconfig(), "--installation", s.namespace.name, "--config", profilesFile(config)}

	var group errgroup.Group
	replicas := func(service string, flags ...[]string) (pair [2]*process) {
		argv := append([]string{filepath.Join(bin, "lullwake-"+service), "--temporal-address", temporalAddress}, slices.Concat(flags...)...)
		for i := range pair {
			name := fmt.Sprintf("%s-%d", service, i+1)
			pair[i] = newService(name, filepath.Join(config.Dir, name+".log"), slices.Concat(argv, ownFlags[name]), s.storeKeys)
			s.undo = append(s.undo, pair[i].kill)
			group.Go(func() error { return pair[i].start(ctx) })
		}
		return pair
	}
	s.ingests = replicas("ingest", bus, []string{"--replicas", "3", "--ack-wait", ackWait.String()})
	s.watchers = replicas("watcher", sandboxes)
	s.workers = replicas("worker", bus, sandboxes, []string{
		"--idle-timeout", idleTimeout.String(), "--heartbeat-timeout", heartbeatTimeout.String(),
		"--reap-interval", reapInterval.String(), "--stream-timeout", streamTimeout.String(), "--spare-check", spareCheck.String(),
		"--snapshot-url", storeURL,
		"--continue-after", "100", // so that faults also meet workflows that are between two runs
	})
	return group.Wait()
}

// crashes finds panics in the services' logs.
func (s *system) crashes() (violations []Violation) {
	for _, p := range slices.Concat(s.ingests[:], s.workers[:], s.watchers[:]) {
		text, err := os.ReadFile(p.logPath)
		if err := errors.Join(err, harness.Crash(p.name, string(text))); err != nil {
			violations = append(violations, Violation{crashed, p.name, err.Error()})
		}
	}
	return violations
}

func (s *system) stop() (err error) {
	for _, undo := range slices.Backward(s.undo) {
		err = errors.Join(err, undo())
	}
	return err
}
