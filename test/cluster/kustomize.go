package cluster

import (
	"context"
	"os"
)

// Kustomize renders a kustomization, with the kubectl that Up installed or else the one on PATH.
func Kustomize(ctx context.Context, dir string) (string, error) {
	tools, err := userToolbox()
	if err != nil {
		return "", err
	}
	kubectl := tools.path(kubernetesBundle, "bin/kubectl")
	if _, err := os.Stat(kubectl); err != nil {
		kubectl = "kubectl"
	}
	return output(command(ctx, nil, kubectl, "kustomize", dir))
}
