package cluster

import (
	"context"
	"errors"
	"log"
	"os"
	"path/filepath"
)

// WriteImages writes runner.tar and busybox.tar to build/cluster, for a
// cluster that Up did not start.
func WriteImages(ctx context.Context, root string) error {
	tools, err := userToolbox()
	if err != nil {
		return err
	}
	if err := tools.ensure(ctx, busyboxBundle); err != nil {
		return err
	}
	workload, err := workloadImage(ctx, tools)
	if err != nil {
		return err
	}
	runner, err := programImage(ctx, root, runnerProgram)
	if err != nil {
		return err
	}
	for file, img := range map[string]image{"busybox.tar": workload, "runner.tar": runner} {
		archive, err := img.archive()
		if err != nil {
			return err
		}
		path := filepath.Join(root, "build", "cluster", file)
		if err := os.WriteFile(path, archive, 0o644); err != nil {
			return err
		}
		log.Printf("wrote %s to %s", img.name, path)
	}
	return nil
}

// Apply gives the cluster of kubeconfig the default template and pool with the
// images of WriteImages, and returns when the pool is ready.
func Apply(ctx context.Context, root, kubeconfig string) error {
	if kubeconfig == "" { // ~/.kube/config may well be production
		return errors.New("set KUBECONFIG to the cluster that the tests may change")
	}
	api, err := connect(kubeconfig)
	if err != nil {
		return err
	}
	runner, err := programImage(ctx, root, runnerProgram)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return api.applyPools(ctx, "kubectl", root, runner.name, defaultPool)
}
