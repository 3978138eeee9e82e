// Package daemon keeps a program running: a harness or a server.
package daemon

import (
	"context"
	"fmt"
	"io"
	"os"
	"reflect"
	"sync"
	"time"

	"github.com/lullwake/lullwake/internal/retry"
	"github.com/lullwake/lullwake/services/runner/internal/process"
)

const (
	// The pause after a crash doubles from the first to the longest. A run that lasts longer
	// than that starts it over.
	firstPause   = 100 * time.Millisecond
	longestPause = 10 * time.Second
)

// Spec is what to run.
type Spec struct {
	Argv []string
	Dir  string
	Env  map[string]string
}

// Launcher starts a program with the given standard streams.
type Launcher func(Spec, [3]*os.File) (*process.Process, error)

// Daemon runs one instance of its program at a time. It is safe for concurrent use.
type Daemon struct {
	ctx    context.Context
	launch Launcher
	log    log
	// nudge tells the loop that something below has changed.
	nudge chan struct{}

	mu      sync.Mutex
	want    *Spec
	current *Run
}

// New returns a daemon with nothing to run yet. Once ctx ends it leaves its processes to the
// supervisor.
func New(ctx context.Context, launch Launcher, logPath string) *Daemon {
	d := &Daemon{ctx: ctx, launch: launch, log: log{path: logPath}, nudge: make(chan struct{}, 1)}
	go d.loop()
	return d
}

// Set says what to run from now on, or with nil to run nothing. An instance of anything else is
// ended once no one uses it.
func (d *Daemon) Set(spec *Spec) {
	d.change(func() {
		if d.current != nil && reflect.DeepEqual(spec, d.current.Spec) {
			d.want = d.current.Spec
		} else if !reflect.DeepEqual(spec, d.want) {
			d.want = spec
		}
	})
}

func (d *Daemon) change(do func()) {
	d.mu.Lock()
	do()
	d.mu.Unlock()
	select {
	case d.nudge <- struct{}{}:
	default:
	}
}

// await reports whether the condition, which it calls under the lock, held before stop did.
func await[T any](d *Daemon, stop <-chan T, condition func() bool) bool {
	for d.ctx.Err() == nil {
		d.mu.Lock()
		holds := condition()
		d.mu.Unlock()
		if holds {
			return true
		}
		select {
		case <-d.nudge:
		case <-d.ctx.Done():
		case <-stop:
			return false
		}
	}
	return false
}

func (d *Daemon) loop() {
	var spec *Spec
	pauses := retry.Doubling(firstPause, longestPause)
	for await(d, d.ctx.Done(), func() bool { spec = d.want; return spec != nil }) {
		began := time.Now()
		crashed := d.runOnce(spec)
		if !crashed || time.Since(began) > longestPause {
			pauses.Reset()
		}
		if crashed && await(d, time.After(pauses.NextBackOff()), func() bool { return d.want != spec }) {
			pauses.Reset()
		}
	}
}

func (d *Daemon) runOnce(spec *Spec) (crashed bool) {
	p, finishLog, err := d.start(spec)
	if err != nil {
		d.note("cannot start: %v", err)
		return true
	}
	run := &Run{Spec: spec, daemon: d, process: p, ended: make(chan struct{})}
	defer close(run.ended)
	d.change(func() { d.current = run })
	crashed = !await(d, p.Exited(), func() bool {
		if run.Killed = run.overdue || run.retired() && run.users == 0; run.Killed {
			d.current = nil
		}
		return run.Killed
	})
	d.change(func() { d.current = nil })
	if d.ctx.Err() != nil {
		return false
	}
	// What it leaves behind could hold its port, or go on with a turn.
	run.Survivors = p.Kill(d.ctx, process.Grace)
	finishLog()
	if exit, _ := p.Exit(); crashed {
		d.note("exited with code %d", exit.Code)
	} else {
		d.note("stopped")
	}
	return crashed
}

// start also returns a function that waits for the last of the output, once the processes are dead.
func (d *Daemon) start(spec *Spec) (*process.Process, func(), error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, nil, err
	}
	defer null.Close()
	ours, theirs, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer theirs.Close()
	copied := make(chan struct{})
	go func() {
		_, _ = io.Copy(&d.log, ours)
		_ = ours.Close()
		close(copied)
	}()
	p, err := d.launch(*spec, [3]*os.File{null, theirs, theirs})
	return p, func() {
		_ = ours.SetReadDeadline(time.Now().Add(time.Second))
		<-copied
	}, err
}

func (d *Daemon) note(format string, args ...any) {
	_, _ = fmt.Fprintf(&d.log, "[lullwake %s] %s\n", time.Now().UTC().Format(time.RFC3339), fmt.Sprintf(format, args...))
}
