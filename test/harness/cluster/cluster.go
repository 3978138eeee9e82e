// Package cluster runs a real single-node Kubernetes cluster for the tests,
// with no Docker engine and no image registry. docs/test-cluster.md describes it.
//
// Each function's root is the top folder of a checkout.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/lullwake/lullwake/test/harness/cluster/provisioner"
)

// These bound waits on the cluster. Downloads and builds take what they take.
const (
	startTimeout = 5 * time.Minute
	stopTimeout  = time.Minute
)

var (
	errNotLinux    = errors.New("the test cluster needs Linux; docs/test-cluster.md shows how to use kind instead")
	errNotRoot     = errors.New("the test cluster needs root; docs/test-cluster.md shows how to use kind instead")
	errNodeStopped = errors.New("the node is not running")
)

// Up starts the cluster unless it is running, writes build/kubeconfig, and
// returns when the default pool and that of examples/e2b are ready with the checkout's runner.
func Up(ctx context.Context, root string) error {
	lock, err := takeTurn(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()

	tools, err := userToolbox()
	if err != nil {
		return err
	}
	if err := tools.ensure(ctx, allBundles...); err != nil {
		return err
	}
	if err := tools.ensure(ctx, e2bBundles...); err != nil {
		return err
	}
	api, err := ensureCluster(ctx, tools)
	if err != nil {
		return withNodeLog(err)
	}
	if err := exportKubeconfig(root); err != nil {
		return err
	}
	runner, err := programImage(ctx, root, runnerProgram)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := runner.load(ctx, tools); err != nil {
		return err
	}
	e2bImage, err := loadE2BImage(ctx, tools, root)
	if err != nil {
		return err
	}
	e2bPool := pool{e2bName, "examples/e2b", e2bRepository, e2bImage}
	if err := api.applyPools(ctx, tools.path(kubernetesBundle, "bin/kubectl"), root, runner.name, defaultPool, e2bPool); err != nil {
		return withNodeLog(err)
	}
	log.Printf("the cluster is ready: export KUBECONFIG=%s", kubeconfigOf(root))
	return nil
}

// Down removes the cluster or its remains, and fails if anything is left.
func Down(ctx context.Context, root string) error {
	lock, err := takeTurn(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := errors.Join(removeCluster(ctx), ignoreMissing(os.Remove(kubeconfigOf(root)))); err != nil {
		return err
	}
	log.Print("the cluster is gone")
	return nil
}

// RunProvisioner is the node's volume provisioner.
func RunProvisioner(ctx context.Context) error {
	api, err := connect(nodeKubeconfig)
	if err != nil {
		return err
	}
	return provisioner.Run(ctx, api.core, volumesDir)
}

// takeTurn checks that this process can manage the cluster, and waits until no
// other is doing so.
func takeTurn(ctx context.Context) (lock *os.File, err error) {
	if runtime.GOOS != "linux" {
		return nil, errNotLinux
	}
	if os.Geteuid() != 0 {
		return nil, errNotRoot
	}
	if err := checkName(); err != nil {
		return nil, err
	}
	pid, err := lockHolder(commandLockFile)
	if err != nil {
		return nil, err
	}
	if pid != 0 {
		log.Printf("waiting for process %d, which is also managing the cluster", pid)
	}
	for {
		if lock, err = tryLock(commandLockFile); !errors.Is(err, syscall.EAGAIN) {
			return lock, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// ensureCluster returns when the node can run sandboxes. Every step is safe to
// repeat, so it also finishes what an interrupted call began.
func ensureCluster(ctx context.Context, tools toolbox) (*clients, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := checkNode(); errors.Is(err, errNodeStopped) {
		log.Print("starting the node")
		if err := removeCluster(ctx); err != nil {
			return nil, err
		}
		if err := startNode(ctx, tools); err != nil {
			return nil, err
		}
	} else if err != nil {
		return nil, err
	}
	ctx, stop := whileNodeRuns(ctx)
	defer stop()

	workload, err := workloadImage(ctx, tools)
	if err != nil {
		return nil, err
	}
	if err := workload.load(ctx, tools); err != nil {
		return nil, err
	}
	api, err := connect(hostKubeconfig)
	if err != nil {
		return nil, err
	}
	if err := await(ctx, "the API server", func() error { return checkPath(ctx, api.core, "/readyz") }); err != nil {
		return nil, err
	}
	if err := api.apply(ctx, tools.path(kubernetesBundle, "bin/kubectl"), "--filename", tools.path(agentSandboxBundle, "crds")); err != nil {
		return nil, err
	}
	return api, await(ctx, "the node to be ready", func() error { return api.checkNodeReady(ctx) })
}

// removeCluster needs no orderly shutdown, since it keeps nothing.
func removeCluster(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	if err := stopNode(ctx); err != nil {
		return err
	}
	err := await(ctx, "the cluster's cgroups to empty", func() error { return errors.Join(thawCgroups(), removeCgroups()) })
	if err != nil {
		return err
	}
	// The node mounts nothing on the host, so these would be someone else's files.
	mounts, err := hostMounts(stateDir, "")
	if err != nil {
		return err
	}
	if len(mounts) > 0 {
		return fmt.Errorf("unmount %s first", strings.Join(mounts, ", "))
	}
	return os.RemoveAll(stateDir)
}

func checkNode() error {
	pid, err := lockHolder(nodeLockFile)
	if err == nil && pid == 0 {
		return errNodeStopped
	}
	return err
}

// whileNodeRuns returns a context that ends if the node stops.
func whileNodeRuns(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for ctx.Err() == nil {
			if err := checkNode(); err != nil {
				cancel(err)
			}
			time.Sleep(time.Second)
		}
	}()
	return ctx, func() { cancel(nil) }
}

// withNodeLog adds the end of the node's log, which names a failing component.
func withNodeLog(err error) error {
	text, readErr := os.ReadFile(filepath.Join(logDir, "node.log"))
	if readErr != nil {
		return err
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return fmt.Errorf("%w\nthe logs are in %s; node.log ends:\n%s", err, logDir, strings.Join(lines[max(0, len(lines)-5):], "\n"))
}

func kubeconfigOf(root string) string { return filepath.Join(root, "build", "kubeconfig"+suffix) }

// exportKubeconfig replaces the checkout's copy in one step, since tests may be reading it.
func exportKubeconfig(root string) error {
	config, err := os.ReadFile(hostKubeconfig)
	if err != nil {
		return err
	}
	path := kubeconfigOf(root)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path+".new", config, 0o600)); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
