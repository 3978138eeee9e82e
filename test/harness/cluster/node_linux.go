package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// namespaceKinds are the namespaces that could outlive the node.
var namespaceKinds = []string{"mnt", "net"}

// startNode starts the node as the first process of new namespaces. When it
// dies, however it dies, the kernel ends every process of the cluster and drops
// its mounts and network.
func startNode(ctx context.Context, tools toolbox) error {
	for _, dir := range []string{configDir, logDir, libDir, toolsDir, volumesDir} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	if err := createCgroups(); err != nil {
		return err
	}

	// A socket stays in the network it was made in, so this one is a way into
	// the node that needs no route or firewall rule.
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return err
	}
	defer socket.Close()
	if err := writeConfig(listener.Addr().String()); err != nil {
		return fmt.Errorf("writing the node's configuration: %w", err)
	}

	logFile, err := openLog("node")
	if err != nil {
		return err
	}
	defer logFile.Close()
	node := &exec.Cmd{
		Path: self, Args: []string{"lullwake-cluster", NodeCommand, string(tools)},
		Dir: "/", Env: []string{nameVariable + "=" + os.Getenv(nameVariable)},
		Stdout: logFile, Stderr: logFile, ExtraFiles: []*os.File{socket},
		SysProcAttr: &syscall.SysProcAttr{
			Setsid:     true,
			Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
		},
	}
	if err := node.Start(); err != nil {
		return fmt.Errorf("starting the node in new namespaces (a container must be privileged for this): %w", err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() { cancel(errors.Join(errNodeStopped, node.Wait())) }()
	return await(ctx, "the node to start", checkNode)
}

// stopNode kills the node, if there is one, and checks that its namespaces are empty.
func stopNode(ctx context.Context) error {
	pid, err := lockHolder(nodeLockFile)
	if err != nil || pid == 0 {
		return err
	}
	// A pidfd goes on meaning this process even if its number is reused.
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return fmt.Errorf("opening the node's process %d: %w", pid, err)
	}
	defer unix.Close(pidfd)
	if again, err := lockHolder(nodeLockFile); err != nil || again != pid {
		return err
	}

	var namespaces []fs.FileInfo
	for _, kind := range namespaceKinds {
		// While it is open, no new namespace can take its identity.
		f, err := os.Open(fmt.Sprintf("/proc/%d/ns/%s", pid, kind))
		if err != nil {
			return err
		}
		defer f.Close()
		info, err := f.Stat()
		if err != nil {
			return err
		}
		namespaces = append(namespaces, info)
	}

	if err := unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0); err != nil {
		return fmt.Errorf("killing the node's process %d: %w", pid, err)
	}
	return await(ctx, "the node to stop", func() error {
		if err := thawCgroups(); err != nil {
			return err
		}
		if exited, _ := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0); exited != 1 {
			return fmt.Errorf("process %d has not exited", pid)
		}
		if pids := processesIn(namespaces); len(pids) > 0 {
			return fmt.Errorf("processes %v entered the node's namespaces from outside; end them", pids)
		}
		return nil
	})
}

// processesIn lists the live processes that belong to any of the namespaces.
func processesIn(namespaces []fs.FileInfo) []string {
	var pids []string
	processes, _ := filepath.Glob("/proc/[0-9]*") // the pattern is well formed
	for _, process := range processes {
		for _, kind := range namespaceKinds {
			info, err := os.Stat(filepath.Join(process, "ns", kind))
			if err == nil && slices.ContainsFunc(namespaces, func(ns fs.FileInfo) bool { return os.SameFile(ns, info) }) {
				pids = append(pids, filepath.Base(process))
				break
			}
		}
	}
	return pids
}
