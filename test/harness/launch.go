package harness

import (
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Launch starts a program that [Binary] knows, outside any stack and with env as its settings.
// It does not wait, and the program ends with the test.
func Launch(t testing.TB, env []string, name string, args ...string) *Process {
	t.Helper()
	ready := readyLine
	if name == "nats-server" {
		ready = "Server is ready"
	}
	p := newStack(t).program(name, "env", ready, slices.Concat(env, []string{Binary(t, name)}, args))
	t.Cleanup(func() {
		assert.NoError(t, errors.Join(p.end(), Crash(name, p.Log())))
		if t.Failed() {
			t.Logf("--- the end of the log of %s ---\n%s", name, lastLines(p.Log(), 20))
		}
	})
	p.Launch()
	return p
}

// AwaitLog waits until the process has printed text, and returns the first line that has it.
func (p *Process) AwaitLog(text string) string {
	p.t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(pollInterval) {
		for line := range strings.Lines(p.Log()) {
			if strings.Contains(line, text) && strings.HasSuffix(line, "\n") {
				return line
			}
		}
		require.True(p.t, time.Now().Before(deadline), "%s has not printed %q after %s", p.name, text, Patience)
	}
}

// AwaitExit waits until the process ends by itself, and returns its exit code.
func (p *Process) AwaitExit() int {
	p.t.Helper()
	run := p.current()
	select {
	case <-run.Done():
	case <-time.After(Patience):
		p.t.Fatalf("%s is still running after %s", p.name, Patience)
	}
	p.take()
	if exit, failed := errors.AsType[*exec.ExitError](run.Wait()); failed {
		return exit.ExitCode()
	}
	return 0
}
