//go:build !cluster && !interop

package dev

import (
	"bufio"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/dev/connection"
	"github.com/lullwake/lullwake/internal/dev/ports"
	"github.com/lullwake/lullwake/internal/jsonfile"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// In "lullwake dev | tee log", Ctrl-C ends the reader first.
func TestCtrlCLeavesNoProcess(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	tee, pipe, err := os.Pipe()
	require.NoError(t, err)
	f.stdout = pipe
	dev := f.launch()
	require.NoError(t, pipe.Close())
	require.NoError(t, tee.SetReadDeadline(time.Now().Add(harness.Patience)))
	_, err = bufio.NewReader(tee).ReadString('\n')
	require.NoError(t, errors.Join(err, tee.Close()))
	dev.Info, err = connection.Read(f.dir)
	require.NoError(t, err)
	session := dev.session("demo")
	session.AwaitOutput(session.Exec("echo started; sleep 600"), "started")
	assertLoopbackOnly(t, dev.Pid())
	assertLoopbackOnly(t, f.temporalPid())
	require.NotEmpty(t, processesIn(f.path("local")))

	require.NoError(t, dev.Signal(syscall.SIGINT))
	require.NoError(t, dev.Wait())
	assert.Empty(t, processesIn(f.dir))
	assert.NoFileExists(t, f.path(connection.FileName))
}

func TestKilledDevCarriesOn(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	dev := f.start()
	session := dev.session("demo")
	gate := filepath.Join(t.TempDir(), "gate")
	id := session.Send(&events.Exec{
		Command: events.Command{Line: `echo x >> f; echo started; until [ -e "$GATE" ]; do sleep 0.1; done; cat f`},
		Env:     map[string]string{"GATE": gate},
	})
	session.AwaitOutput(id, "started")
	dev.Kill()
	f.awaitNoTemporal()

	dev = f.start()
	assert.NotContains(t, dev.output(), "ports are taken")
	session = dev.session("demo")
	require.NoError(t, os.WriteFile(gate, nil, 0o600))
	session.OK(id)
	assert.Equal(t, "started\nx\n", string(session.Output(id, events.Stdout)))
}

// The database still lists the killed server's members, at ports that are now someone else's.
func TestKilledDevStartsOnOtherPorts(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.start().Kill()
	f.awaitNoTemporal()
	var last struct{ Ports int }
	require.NoError(t, jsonfile.Read(f.path("temporal/database.json"), &last))
	// The dying server may keep its ports for a moment longer.
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		block, err := ports.Reserve(last.Ports)
		require.NoError(c, err)
		if !assert.Equal(c, last.Ports, block.Base()) {
			_ = block.Close()
			return
		}
		t.Cleanup(func() { _ = block.Close() })
	}, harness.Patience, 20*time.Millisecond)

	dev := f.start()
	assert.Contains(t, dev.output(), "Temporal's last ports are taken")
	assert.Equal(t, "hi\n", dev.session("demo").Run("echo hi"))
}

func TestTemporalIsStartedAgainUntilItKeepsDying(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	dev := f.start()

	require.NoError(t, syscall.Kill(f.temporalPid(), syscall.SIGSTOP))
	// Its threads may go on answering until the signal has reached them all.
	dev.session("demo").Await("/healthz to fail", func() bool { return dev.get("/healthz", "", "") == http.StatusServiceUnavailable })
	require.NoError(t, syscall.Kill(f.temporalPid(), syscall.SIGKILL))
	require.True(t, dev.says("Temporal is back", 1))
	assert.Equal(t, "hi\n", dev.session("demo").Run("echo hi"))
	assert.Equal(t, http.StatusOK, dev.get("/healthz", "", ""))

	// The run that did that work may have lasted long enough to count as steady.
	for back := 2; ; back++ {
		require.LessOrEqual(t, back, 5, "dev never gives up")
		require.NoError(t, syscall.Kill(f.temporalPid(), syscall.SIGKILL))
		if !dev.says("Temporal is back", back) {
			break
		}
	}
	assert.Contains(t, dev.failure(), "giving up after 3 crashes in a row: Temporal stopped (signal: killed)")
	assert.Empty(t, processesIn(f.dir))
	assert.NoFileExists(t, f.path(connection.FileName))
}
