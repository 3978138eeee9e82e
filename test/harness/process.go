package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/dev/child"
)

// crashPattern finds the start of a Go runtime's report, and a panic that Temporal's SDK caught.
var crashPattern = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: )|^.*"(Workflow panic|Activity panic\.?)"`)

// Process is one of a stack's servers or services. It keeps its ports, data and log when it is
// started again. Its methods fail the test that started the stack.
type Process struct {
	t       testing.TB
	name    string
	logPath string
	args    []string
	// env is added to [Environ].
	env []string
	// podLogs is set if it runs in pods. Only Log works then.
	podLogs func() string
	// launch starts the program, and returns a test of whether that run serves yet.
	launch func() (run *child.Process, ready func() bool, err error)

	mu      sync.Mutex
	running *child.Process
	ready   func() bool
}

// program describes a process that serves once it has logged readyText.
func (s *Stack) program(name, binary, readyText string, args []string) *Process {
	p := &Process{t: s.t, name: name, logPath: s.path(name + ".log"), args: args}
	p.launch = func() (*child.Process, func() bool, error) {
		earlier := len(p.Log())
		log, err := os.OpenFile(p.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return nil, nil, err
		}
		defer log.Close()
		cmd := exec.Command(binary, args...)
		cmd.Stdout, cmd.Stderr, cmd.Env = log, log, append(Environ(), p.env...)
		run, err := child.Start(cmd)
		return run, func() bool { return strings.Contains(p.Log()[earlier:], readyText) }, err
	}
	return p
}

// Environ returns the environment for a program under test: this one without Lullwake's settings.
func Environ() []string {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "LULLWAKE_") })
	return append(env, "GORACE=atexit_sleep_ms=0")
}

// Start starts the process and waits until it serves.
func (p *Process) Start() {
	p.t.Helper()
	p.Launch()
	p.AwaitReady()
}

// Launch starts a service without waiting, for when something that it needs is down.
func (p *Process) Launch() {
	p.t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	require.Nil(p.t, p.running, "%s is already running", p.name)
	run, ready, err := p.launch()
	require.NoError(p.t, err, "start %s", p.name)
	p.running, p.ready = run, ready
}

// AwaitReady waits until a launched process serves.
func (p *Process) AwaitReady() {
	p.t.Helper()
	run := p.current()
	for deadline := time.Now().Add(Patience); !p.ready(); {
		select {
		case <-run.Done():
			p.t.Fatalf("%s ended before it was ready: %v", p.name, run.Wait())
		case <-time.After(pollInterval):
			require.True(p.t, time.Now().Before(deadline), "%s is not ready after %s", p.name, Patience)
		}
	}
}

// Kill ends the process with SIGKILL.
func (p *Process) Kill() {
	p.t.Helper()
	p.current()
	require.NoError(p.t, p.end())
}

// Stop ends the process with SIGTERM, and requires a clean exit.
func (p *Process) Stop() {
	p.t.Helper()
	run := p.current()
	p.take()
	require.NoError(p.t, run.Stop(Patience), "%s did not stop cleanly", p.name)
}

// Freeze pauses the process with SIGSTOP. Its connections stay open.
func (p *Process) Freeze() {
	p.t.Helper()
	require.NoError(p.t, p.current().Signal(syscall.SIGSTOP))
	// Its other threads go on until one has been scheduled to take the signal.
	pattern := fmt.Sprintf("/proc/%d/task/*/status", p.Pid())
	require.Eventually(p.t, func() bool {
		threads, _ := filepath.Glob(pattern) // The pattern is well-formed.
		return !slices.ContainsFunc(threads, func(path string) bool {
			status, err := os.ReadFile(path)
			return err == nil && !strings.Contains(string(status), "State:\tT")
		})
	}, Patience, time.Millisecond, "the process does not stop")
}

// Thaw lets a frozen process go on.
func (p *Process) Thaw() {
	p.t.Helper()
	require.NoError(p.t, p.current().Signal(syscall.SIGCONT))
}

// favour puts the process ahead of others for the CPU, where the user may. A Temporal that has
// only its even share among many stacks times its tasks out, and retrying them slows it further.
func (p *Process) favour() {
	if group, err := syscall.Getpgid(p.Pid()); err == nil {
		_ = syscall.Setpriority(syscall.PRIO_PGRP, group, -10)
	}
}

// Pid returns the id of the running process.
func (p *Process) Pid() int {
	p.t.Helper()
	return p.current().Pid()
}

// Log returns what the process has printed.
func (p *Process) Log() string {
	if p.podLogs != nil {
		return p.podLogs()
	}
	log, _ := os.ReadFile(p.logPath) // There is none before the first start.
	return string(log)
}

func (p *Process) current() *child.Process {
	p.t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	require.NotNil(p.t, p.running, "%s is not running", p.name)
	return p.running
}

func (p *Process) take() (run *child.Process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	run, p.running = p.running, nil
	return run
}

// end kills the process if it should be running, and reports if it had ended by itself.
func (p *Process) end() error {
	run := p.take()
	if run == nil {
		return nil
	}
	select {
	case <-run.Done():
		return errors.Join(fmt.Errorf("%s ended by itself", p.name), run.Wait())
	default:
		run.Kill()
		return nil
	}
}

// Crash returns the first data race or panic in a program's output as an error, or nil.
func Crash(name, log string) error {
	if at := crashPattern.FindStringIndex(log); at != nil {
		return fmt.Errorf("%s crashed:\n%.8000s", name, log[at[0]:])
	}
	return nil
}

func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
