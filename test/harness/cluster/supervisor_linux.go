package cluster

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"k8s.io/client-go/kubernetes"
)

// RunNode is the node's first process. It prepares the namespaces that Up
// started it in, keeps the components running, serves DNS, and relays connections
// from the host to the API server. tools is the toolbox's folder on the host.
func RunNode(ctx context.Context, tools string) error {
	if os.Getpid() != 1 {
		return errors.New("only up can start the node")
	}
	lock, err := tryLock(nodeLockFile)
	if err != nil {
		return err
	}
	defer lock.Close()
	socket := os.NewFile(3, "host socket")
	listener, err := net.FileListener(socket)
	if err := errors.Join(err, socket.Close()); err != nil {
		return err
	}

	if err := isolateFiles(tools); err != nil {
		return err
	}
	for _, variable := range toolbox(toolsDir).env() {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	if err := setUpNetwork(ctx); err != nil {
		return err
	}
	api, err := connect(nodeKubeconfig)
	if err != nil {
		return err
	}

	s := &supervisor{api: api.core, exits: map[int]chan unix.WaitStatus{}}
	go s.reap()
	group, ctx := errgroup.WithContext(ctx)
	for _, c := range components() {
		group.Go(func() error { return s.keepRunning(ctx, c) })
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	group.Go(func() error { return Network("").Relay(listener, apiAddress) })
	group.Go(func() error { return serveNames(ctx, api.core.CoreV1()) })
	return group.Wait()
}

type supervisor struct {
	api kubernetes.Interface

	mu    sync.Mutex
	exits map[int]chan unix.WaitStatus // by the pid of each running component
}

// keepRunning starts c, and starts it again whenever it exits.
func (s *supervisor) keepRunning(ctx context.Context, c component) error {
	for {
		for _, path := range c.after {
			if err := await(ctx, path, func() error { return checkPath(ctx, s.api, path) }); err != nil {
				return err
			}
		}
		exit, err := s.start(c)
		if err != nil {
			return fmt.Errorf("starting %s: %w", c.name, err)
		}
		select {
		case <-ctx.Done():
			return nil
		case status := <-exit:
			if status.Signaled() {
				log.Printf("%s was ended by signal %d", c.name, status.Signal())
			} else {
				log.Printf("%s exited with status %d; see %s.log", c.name, status.ExitStatus(), c.name)
			}
			time.Sleep(time.Second)
		}
	}
}

func (s *supervisor) start(c component) (<-chan unix.WaitStatus, error) {
	logFile, err := openLog(c.name)
	if err != nil {
		return nil, err
	}
	defer logFile.Close()
	cmd := exec.Command(c.argv[0], c.argv[1:]...)
	cmd.Stdout, cmd.Stderr = logFile, logFile

	s.mu.Lock() // or reap could see the exit before anyone waits for it
	defer s.mu.Unlock()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	log.Printf("started %s", c.name)
	exit := make(chan unix.WaitStatus, 1)
	s.exits[cmd.Process.Pid] = exit
	return exit, cmd.Process.Release()
}

// reap collects every child: the components, and the orphans that a first
// process inherits, such as containerd's shims.
func (s *supervisor) reap() {
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, unix.SIGCHLD)
	for {
		var status unix.WaitStatus
		pid, _ := unix.Wait4(-1, &status, unix.WNOHANG, nil) // fails only when there is no child
		if pid <= 0 {
			<-changed
			continue
		}
		s.mu.Lock()
		if exit, ok := s.exits[pid]; ok {
			exit <- status
			delete(s.exits, pid)
		}
		s.mu.Unlock()
	}
}

func openLog(name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(logDir, name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}
