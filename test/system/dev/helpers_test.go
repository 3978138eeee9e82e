package dev

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/dev/child"
	"github.com/lullwake/lullwake/internal/dev/connection"
	"github.com/lullwake/lullwake/internal/dev/temporal"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// folder is a folder for dev, and the environment in which dev is started on it.
type folder struct {
	t   *testing.T
	dir string
	env []string
	// program, if set, is another lullwake than the checkout's.
	program string
	// stdout, if set, takes what dev prints there.
	stdout *os.File
}

// newFolder gives dev an empty PATH, so that it uses the pinned Temporal server.
func newFolder(t *testing.T) *folder {
	t.Helper()
	_, err := temporal.Pinned(t.Context(), os.Stderr)
	require.NoError(t, err)
	// These characters mean something to shells, URLs or templates.
	f := &folder{t: t, dir: filepath.Join(t.TempDir(), "it's 100% #1? {{x}}"), env: []string{"PATH=" + t.TempDir()}}
	t.Cleanup(func() { harness.StopRunners(t, f.path("local")) })
	return f
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

// run is one lullwake dev process.
type run struct {
	*child.Process
	*folder
	connection.Info
	outputPath string
}

func (f *folder) launch(args ...string) *run {
	f.t.Helper()
	output, err := os.CreateTemp(f.t.TempDir(), "output")
	require.NoError(f.t, err)
	defer output.Close()
	cmd := exec.Command(cmp.Or(f.program, harness.Binary(f.t, "lullwake")), append([]string{"dev", "--nats-port=0", "--http-port=0"}, args...)...)
	cmd.Stdout, cmd.Stderr = cmp.Or(f.stdout, output), output
	cmd.Env = append(append(harness.Environ(), "LULLWAKE_DIR="+f.dir), f.env...)
	process, err := child.Start(cmd)
	require.NoError(f.t, err)
	r := &run{Process: process, folder: f, outputPath: output.Name()}
	f.t.Cleanup(func() {
		r.Kill()
		log, _ := os.ReadFile(f.path("dev.log"))
		assert.NoError(f.t, harness.Crash("dev", r.output()+string(log)))
		if f.t.Failed() {
			f.t.Logf("dev %s printed:\n%s\nand its log ends with:\n%s", args, r.output(), log[max(0, len(log)-4000):])
		}
	})
	return r
}

// start returns a dev that is ready.
func (f *folder) start(args ...string) *run {
	f.t.Helper()
	r := f.launch(args...)
	require.True(f.t, r.says("Lullwake is ready", 1), "dev has ended")
	var err error
	r.Info, err = connection.Read(f.dir)
	require.NoError(f.t, err)
	return r
}

// refusal returns what a dev that must not start has to say.
func (f *folder) refusal(args ...string) string {
	f.t.Helper()
	return f.launch(args...).failure()
}

func (r *run) failure() string {
	r.t.Helper()
	select {
	case <-r.Done():
	case <-time.After(harness.Patience):
		r.t.Fatal("dev is still running")
	}
	require.Error(r.t, r.Wait())
	return r.output()
}

func (r *run) output() string {
	output, err := os.ReadFile(r.outputPath)
	require.NoError(r.t, err)
	return string(output)
}

// says waits until dev has printed text so many times, or has ended without.
func (r *run) says(text string, times int) bool {
	r.t.Helper()
	for deadline := time.Now().Add(harness.Patience); strings.Count(r.output(), text) < times; {
		select {
		case <-r.Done():
			return false
		case <-time.After(20 * time.Millisecond):
			require.True(r.t, time.Now().Before(deadline), "dev has not said %q", text)
		}
	}
	return true
}

func (r *run) stop() {
	r.t.Helper()
	require.NoError(r.t, r.Stop(harness.Patience))
}

func (r *run) session(name string) *harness.Session {
	r.t.Helper()
	conn, err := nats.Connect(r.NATSURL)
	require.NoError(r.t, err)
	r.t.Cleanup(conn.Close)
	return harness.Probe(r.t, conn, events.Address{Tenant: "default", Session: name})
}
