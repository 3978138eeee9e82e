package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// The components that a test may restart or freeze.
const (
	ControllerManager = "kube-controller-manager"
	KubeAPIServer     = "kube-apiserver"
	Kubelet           = "kubelet"
	SandboxController = "agent-sandbox-controller"
)

// healthURLs are in the node's network.
var healthURLs = map[string]string{
	Kubelet:           "http://127.0.0.1:10248/healthz",
	SandboxController: "http://127.0.0.1:8081/readyz",
}

// Restart kills a component with SIGKILL, and waits until the node has started another that serves.
func (n Node) Restart(ctx context.Context, component string) error {
	process, err := n.signal(component, syscall.SIGKILL)
	if err != nil {
		return err
	}
	return await(ctx, component+" to serve again", func() error {
		if process.Signal(syscall.Signal(0)) == nil {
			return fmt.Errorf("process %d has not exited", process.Pid)
		}
		return n.checkHealth(ctx, component)
	})
}

// Freeze stops a component for the rest of the cluster's life.
func (n Node) Freeze(component string) error {
	_, err := n.signal(component, syscall.SIGSTOP)
	return err
}

func (n Node) signal(component string, signal syscall.Signal) (*os.Process, error) {
	node, err := os.Readlink(n.proc + "/ns/pid")
	if err != nil {
		return nil, err
	}
	found := findProcesses(component+" ", func(dir string) bool {
		namespace, _ := os.Readlink(dir + "/ns/pid") // It may have ended.
		return namespace == node
	})
	if len(found) == 0 {
		return nil, errors.New(component + " is not running")
	}
	if err := found[0].Signal(signal); err != nil {
		return nil, fmt.Errorf("signalling %s: %w", component, err)
	}
	return found[0], nil
}

func (n Node) checkHealth(ctx context.Context, component string) error {
	if component == KubeAPIServer {
		api, err := connect(Kubeconfig())
		if err != nil {
			return err
		}
		return checkPath(ctx, api.core, "/readyz")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, healthURLs[component], nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DialContext: n.Network().DialContext, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return nil
}

// PodProcesses returns the processes of the pod with this UID whose command line starts with command.
func (Node) PodProcesses(uid, command string) []*os.Process {
	return findProcesses(command, func(dir string) bool {
		groups, _ := os.ReadFile(dir + "/cgroup") // It may have ended.
		return strings.Contains(string(groups), "/"+cgroupName+"/") && strings.Contains(string(groups), "/pod"+uid+"/")
	})
}

// findProcesses takes hold of each process before it looks at it, so that a reused id cannot
// lead a signal to another. belongs is given the process's folder in /proc.
func findProcesses(command string, belongs func(dir string) bool) (found []*os.Process) {
	dirs, _ := filepath.Glob("/proc/[0-9]*") // the pattern is well formed
	for _, dir := range dirs {
		pid, _ := strconv.Atoi(filepath.Base(dir))
		process, _ := os.FindProcess(pid)        // never fails on Unix
		line, _ := os.ReadFile(dir + "/cmdline") // It may have ended.
		if strings.HasPrefix(strings.ReplaceAll(string(line), "\x00", " "), command) && belongs(dir) {
			found = append(found, process)
		} else {
			_ = process.Release()
		}
	}
	return found
}
