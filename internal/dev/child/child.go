// Package child runs programs that cannot outlive this one, even if it is killed.
package child

import (
	"fmt"
	"os/exec"
	"syscall"
	"time"
)

// guardScript leads the child's process group. Only this process can write to its standard
// input, so the read returns when this process is gone. Unlike a parent-death signal, that
// also works on macOS and reaches grandchildren.
const guardScript = `trap '' HUP INT TERM; read -r _; kill -s KILL 0`

// Process is a running program in a process group of its own, so Ctrl-C does not reach it.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

// Start starts cmd. What is left of its process group is killed when it ends.
func Start(cmd *exec.Cmd) (*Process, error) {
	guard := exec.Command("/bin/sh", "-c", guardScript)
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := guard.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, fmt.Errorf("start a guard for %s: %w", cmd.Path, err)
	}
	release := func() {
		_ = lifeline.Close()
		_ = guard.Wait() // It always ends by its own signal.
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: guard.Process.Pid}
	// A grandchild may hold the output pipes open.
	cmd.WaitDelay = time.Second
	if err := cmd.Start(); err != nil {
		release()
		return nil, err
	}
	p := &Process{cmd: cmd, done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		release()
		close(p.done)
	}()
	return p, nil
}

// Pid returns the program's process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Done is closed once the program has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the program's end and returns what [exec.Cmd.Wait] did.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Signal signals the program alone.
func (p *Process) Signal(signal syscall.Signal) error { return p.cmd.Process.Signal(signal) }

// Kill ends the program at once and waits for that.
func (p *Process) Kill() {
	_ = p.Signal(syscall.SIGKILL) // It may have ended already.
	<-p.done
}

// Stop asks the program to end, kills it if it has not after grace, and returns how it ended.
func (p *Process) Stop(grace time.Duration) error {
	_ = p.Signal(syscall.SIGTERM) // It may have ended already.
	select {
	case <-p.done:
		return p.err
	case <-time.After(grace):
		p.Kill()
		return fmt.Errorf("killed %s after SIGTERM", grace)
	}
}
