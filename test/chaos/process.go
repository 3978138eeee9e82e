package chaos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"

	"github.com/lullwake/lullwake/internal/dev/child"
	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/test/harness"
)

// process is a replica of a service, Temporal or the store.
type process struct {
	name, logPath string
	// host is zero for the node's network.
	host host
	// launch returns once the program serves.
	launch func(context.Context) (*child.Process, error)

	mu      sync.Mutex
	running *child.Process
}

func newService(name, logPath string, on host, argv, env []string) *process {
	return &process{name: name, logPath: logPath, host: on, launch: func(ctx context.Context) (*child.Process, error) {
		log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return nil, err
		}
		defer log.Close()
		readyLines := func() int {
			text, _ := os.ReadFile(logPath) // It was just opened.
			return bytes.Count(text, []byte(`"message":"`+service.ReadyMessage+`"`))
		}
		earlier := readyLines()
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Stdout, cmd.Stderr, cmd.Env = log, log, append(harness.Environ(), env...)
		var running *child.Process
		if err := on.Inside(func() (err error) { running, err = child.Start(cmd); return err }); err != nil {
			return nil, err
		}
		if !until(ctx, func() bool { return ended(running) || readyLines() > earlier }) || ended(running) {
			running.Kill()
			return nil, errors.Join(fmt.Errorf("%s did not get ready; see %s", name, logPath), context.Cause(ctx))
		}
		return running, nil
	}}
}

func (p *process) start(ctx context.Context) error {
	running, err := p.launch(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = running
	return err
}

// current is nil between a kill and the end of the next start.
func (p *process) current() *child.Process {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.running
}

// kill sends SIGKILL, and fails if the program had ended by itself.
func (p *process) kill() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	running := p.running
	if p.running = nil; running == nil {
		return nil
	}
	if ended(running) {
		return errors.Join(fmt.Errorf("%s ended by itself; see %s", p.name, p.logPath), running.Wait())
	}
	running.Kill()
	return nil
}

func ended(p *child.Process) bool {
	select {
	case <-p.Done():
		return true
	default:
		return false
	}
}
