package cluster

import (
	"context"
	"os"

	"github.com/lullwake/lullwake/test/release"
)

// LoadRunnerImage gives the node an image of the runner at path, and returns its name.
func (Node) LoadRunnerImage(ctx context.Context, path string) (string, error) {
	tools, err := userToolbox()
	if err != nil {
		return "", err
	}
	binary, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	built, err := assemble([]release.File{{Name: "bin/", Mode: 0o755}, {Name: "bin/" + runnerProgram, Mode: 0o755, Content: binary}})
	if err != nil {
		return "", err
	}
	img, err := tagByContent(built, runnerProgram)
	if err != nil {
		return "", err
	}
	return img.name, img.load(ctx, tools)
}
