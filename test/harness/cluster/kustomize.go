package cluster

import (
	"context"
	"os"
)

// Kubectl returns the kubectl that Up installed, or else the one on PATH.
func Kubectl() string {
	if tools, err := userToolbox(); err == nil {
		kubectl := tools.path(kubernetesBundle, "bin/kubectl")
		if _, err := os.Stat(kubectl); err == nil {
			return kubectl
		}
	}
	return "kubectl"
}

// Kustomize renders a kustomization.
func Kustomize(ctx context.Context, dir string) (string, error) {
	return output(command(ctx, nil, Kubectl(), "kustomize", dir))
}
