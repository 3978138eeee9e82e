package runner

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/direct"
	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/snapshot/volume"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/services/runner/internal/daemon"
	"github.com/lullwake/lullwake/services/runner/internal/files"
	"github.com/lullwake/lullwake/services/runner/internal/gauge"
	"github.com/lullwake/lullwake/services/runner/internal/journal"
	"github.com/lullwake/lullwake/services/runner/internal/mask"
	"github.com/lullwake/lullwake/services/runner/internal/process"
	"github.com/lullwake/lullwake/services/runner/internal/sink"
	"github.com/lullwake/lullwake/services/runner/internal/tunnel"
)

type runner struct {
	// ctx ends when the runner stops.
	ctx       context.Context
	log       zerolog.Logger
	podUID    string
	workspace string
	private   string
	temp      string
	// mounted names a folder of the workspace that the pod mounts elsewhere too, or is empty.
	mounted string
	// login is the environment that every process starts from.
	login   map[string]string
	secrets mask.Secrets
	// sharedHost says that other sandboxes have the same loopback.
	sharedHost bool
	journal    *journal.Journal
	files      *files.Workspace
	processes  *process.Supervisor
	contexts   contexts
	sink       *sink.Sink
	tunnels    *tunnel.Server
	gauge      *gauge.Gauge
	// direct is nil if workers have no port to come in by.
	direct *direct.Listener
	work   sync.WaitGroup

	// mu makes "is this attachment current" and what follows from it one step.
	mu       sync.Mutex
	current  *attachment
	lastSeen time.Time
	running  map[string]context.CancelCauseFunc
	// commands are those that can be steered, by their keys.
	commands  map[string]*launched
	downloads map[string]*files.Download
	turns     map[string]*turn
	// hello opened the latest attachment to this process. It is zero before the first.
	hello wire.Hello
	agents
	transfers
}

func newRunner(ctx context.Context, root string, c config) (*runner, error) {
	workspace, private := filepath.Join(root, c.workspace), filepath.Join(root, privateFolder)
	r := &runner{
		ctx:     ctx,
		log:     zerolog.New(os.Stderr).With().Timestamp().Str("service", "runner").Logger(),
		podUID:  c.podUID,
		private: private,
		temp:    filepath.Join(root, tempFolder),
		mounted: c.mounted,
		// Only a runner outside a container has to look out for being abandoned.
		sharedHost: c.abandonAfter > 0,
		turns:      map[string]*turn{},
		agents:     agents{templateHarness: c.harness, daemons: map[string]*daemon.Daemon{}},
		workspace:  workspace,
		running:    map[string]context.CancelCauseFunc{},
		commands:   map[string]*launched{},
		downloads:  map[string]*files.Download{},
		lastSeen:   time.Now(),
		transfers:  newTransfers(volume.Volume{Dir: workspace, State: filepath.Join(private, snapshotsFolder)}),
	}
	if err := process.Sweep(root); err != nil {
		r.log.Warn().Err(err).Msg("an earlier runner's processes are still there")
	}
	if err := r.volume.Recover(ctx); err != nil {
		r.log.Error().Err(err).Msg("an earlier runner's restore could not be finished")
	}
	if c.mounted != "" {
		policy.NoteMount(filepath.Join(workspace, c.mounted), c.mountedAt)
	}
	r.clearTemp()
	r.login = loginEnvironment(r.temp)
	// If a command has put something else there, only another command can mend that.
	_ = os.Mkdir(workspace, 0o755)
	var err error
	if r.files, err = files.New(workspace, private); err != nil {
		return nil, err
	}
	if r.journal, err = journal.Open(filepath.Join(private, "log"), isEmpty(workspace, c.mounted)); err != nil {
		return nil, err
	}
	if err := linkSelf(private, c.prefix); err != nil {
		r.log.Warn().Err(err).Msg("commands will not find " + binaryName)
	}
	if r.sink, err = sink.Listen(ctx, r); err != nil {
		return nil, errors.Join(err, r.journal.Close())
	}
	r.processes, r.tunnels = process.NewSupervisor(root), tunnel.NewServer(ctx, r)
	r.gauge = gauge.New(ctx, r.processes, workspace, r.sharedHost, func() bool { return r.latestHello().Owner != "" })
	return r, nil
}

// isEmpty overlooks one folder by its name, if that is empty too.
func isEmpty(dir, but string) bool {
	f, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer f.Close()
	names, err := f.Readdirnames(2)
	return errors.Is(err, io.EOF) || len(names) == 1 && names[0] == but && isEmpty(filepath.Join(dir, but), "")
}
