// Command cluster manages the Kubernetes cluster that the tests use.
// docs/test-cluster.md describes it.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/lullwake/lullwake/test/harness/cluster"
)

const usage = `usage: go run ./test/cmd/cluster COMMAND

  up      start the test cluster, or update its runner, and write build/kubeconfig
  down    remove the test cluster
  images  write the test images to build/cluster, for another cluster
  apply   apply the test template and pool to the cluster of $KUBECONFIG`

var commands = map[string]func(ctx context.Context, root string) error{
	"up":     cluster.Up,
	"down":   cluster.Down,
	"images": cluster.WriteImages,
	"apply": func(ctx context.Context, root string) error {
		return cluster.Apply(ctx, root, os.Getenv("KUBECONFIG"))
	},
}

func main() {
	log.SetFlags(log.Ltime)
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	switch {
	case len(args) == 2 && args[0] == cluster.NodeCommand:
		return cluster.RunNode(ctx, args[1])
	case len(args) == 1 && args[0] == cluster.ProvisionerCommand:
		return cluster.RunProvisioner(ctx)
	case len(args) != 1 || commands[args[0]] == nil:
		return errors.New(usage)
	}
	root, err := findCheckout()
	if err != nil {
		return err
	}
	return commands[args[0]](ctx, root)
}

// findCheckout returns the nearest folder, from here upwards, that has a go.work.
func findCheckout() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.work")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("run this inside a checkout of Lullwake")
}
