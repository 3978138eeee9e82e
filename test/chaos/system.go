package chaos

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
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
	"github.com/lullwake/lullwake/test/harness/natscluster"
)

const (
	tenant = "chaos"
	spares = 3

	// These are the profiles' own, and make sessions sleep often. Every timeout of the services is the default.
	idleTimeout = 2 * time.Second
	dozeFor     = 4 * time.Second

	startTimeout = 3 * time.Minute
)

// profiles takes the namespace, the two quotas, the pool, the doze, the harness, the spares of each and the idle timeout.
const profiles = `tenants:
  chaos: {namespace: %q, profiles: [default, stowing], quota: {open: %d, awake: %d}}
profiles:
  default: {pool: %[4]q, idleTimeout: %[9]s, dozeFor: %[5]s, harness: {kind: command, command: %[6]q}, spares: %[7]d}
  stowing: {pool: %[4]q, idleTimeout: %[9]s, dozeFor: %[5]s, harness: {kind: command, command: %[6]q}, spares: %[8]d, sleep: snapshot}
`

// ownFlags give the workers different ways to the runners, so that sessions also pass from one to the other.
var ownFlags = map[string][]string{"worker-1": {"--runner-link=direct"}, "worker-2": {"--runner-link=exec"}}

// system is the installation under test, and connections to its servers.
type system struct {
	namespace                  *namespace
	network                    network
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
	server, err := temporal.Open(ctx, temporal.Config{Dir: filepath.Join(config.Dir, "temporal"), Progress: os.Stderr})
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
	s.undo = append(s.undo, s.network.close)
	if err := errors.Join(s.network.join(ctx), s.mountDisks(), s.namespace.addRoles(ctx, config.Root)); err != nil {
		return err
	}
	provisioning, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.undo = append(s.undo, func() error { stop(); return nil })
	go s.namespace.provision(provisioning)
	if err := s.namespace.addPool(ctx, sabotagedRunner(config, bin)); err != nil {
		return err
	}
	if err := s.startNATS(ctx, config, bin); err != nil {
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

func (s *system) startNATS(ctx context.Context, config Config, bin string) (err error) {
	nodes := natscluster.Config{Binary: filepath.Join(bin, "nats-server"), Dir: filepath.Join(config.Dir, "nats"), Env: natsEnv}
	for i := range nodes.Hosts {
		disk := s.serverDisk(fmt.Sprint("nats-", i+1))
		on, hostErr := s.network.addHost(ctx)
		shipped, err := natsConfig(config.Root, disk.path())
		if err := errors.Join(hostErr, err, disk.mount()); err != nil {
			return err
		}
		nodes.Hosts[i] = natscluster.Host{IP: on.address, Inside: on.Inside, Extra: shipped}
	}
	if s.nats, err = natscluster.Start(ctx, nodes); err != nil {
		return err
	}
	s.undo = append(s.undo, func() error { s.nats.Close(); return nil })
	conn, err := nats.Connect(s.natsURL(), nats.MaxReconnects(-1), nats.ReconnectWait(pollInterval))
	if err != nil {
		return err
	}
	s.undo = append(s.undo, func() error { conn.Close(); return nil })
	s.js, err = jetstream.New(conn)
	return err
}

func (s *system) natsURL() string {
	return strings.ReplaceAll(s.nats.URL(), "nats://", "nats://lullwake:"+natsPassword+"@")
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
	text := fmt.Appendf(nil, profiles, name, config.Sessions, 2*config.Active, poolName, dozeFor, turnScript(name), spares-spares/2, spares/2, idleTimeout)
	return errors.Join(os.WriteFile(file+".next", text, 0o644), os.Rename(file+".next", file))
}

func (s *system) startServices(ctx context.Context, config Config, bin, temporalLoopback, storeURL string) error {
	var errs [6]error
	var workflows, asWorker, asWatcher string
	var workersHosts [2]host
	workflows, errs[0] = s.network.publish(temporalAddress, temporalLoopback)
	asWorker, errs[1] = s.namespace.addAccount(ctx, config.Dir, "worker")
	asWatcher, errs[2] = s.namespace.addAccount(ctx, config.Dir, "watcher")
	workersHosts[0], errs[3] = s.network.addHost(ctx)
	workersHosts[1], errs[4] = s.network.addHost(ctx)
	errs[5] = s.writeProfiles(config, spares)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	bus := []string{"--nats-url", s.natsURL()}
	sandboxes := []string{"--installation", s.namespace.name, "--config", profilesFile(config)}

	var group errgroup.Group
	replicas := func(service string, on [2]host, flags ...[]string) (pair [2]*process) {
		argv := append([]string{filepath.Join(bin, "lullwake-"+service), "--temporal-address", workflows}, slices.Concat(flags...)...)
		for i := range pair {
			name := fmt.Sprintf("%s-%d", service, i+1)
			pair[i] = newService(name, filepath.Join(config.Dir, name+".log"), on[i], slices.Concat(argv, ownFlags[name]), s.storeKeys)
			s.undo = append(s.undo, pair[i].kill)
			group.Go(func() error { return pair[i].start(ctx) })
		}
		return pair
	}
	s.ingests = replicas("ingest", [2]host{}, bus, []string{"--replicas", "3"})
	s.watchers = replicas("watcher", [2]host{}, sandboxes, []string{"--kubeconfig", asWatcher})
	s.workers = replicas("worker", workersHosts, bus, sandboxes, []string{"--kubeconfig", asWorker, "--snapshot-url", storeURL})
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
