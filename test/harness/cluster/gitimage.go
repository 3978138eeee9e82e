package cluster

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/lullwake/lullwake/test/release"
)

var libraryPath = regexp.MustCompile(`/\S+`)

// LoadGitImage gives the node [WorkloadImage] with this machine's git added, and returns its name.
func (n Node) LoadGitImage(ctx context.Context) (string, error) {
	files, err := gitFiles(ctx)
	if err != nil {
		return "", err
	}
	return loadWorkloadWith(ctx, files, "lullwake-git")
}

func loadWorkloadWith(ctx context.Context, files []release.File, repository string) (string, error) {
	tools, err := userToolbox()
	if err != nil {
		return "", err
	}
	base, err := workloadImage(ctx, tools)
	if err != nil {
		return "", err
	}
	added, err := assemble(files)
	if err != nil {
		return "", err
	}
	layers, err := added.Layers()
	if err != nil {
		return "", err
	}
	both, err := mutate.AppendLayers(base.Image, layers...)
	if err != nil {
		return "", err
	}
	img, err := tagByContent(both, repository)
	if err != nil {
		return "", err
	}
	return img.name, img.load(ctx, tools)
}

// gitFiles returns git, its helper for HTTP, and the libraries of both.
func gitFiles(ctx context.Context) ([]release.File, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, err
	}
	helpers, err := output(command(ctx, nil, git, "--exec-path"))
	if err != nil {
		return nil, err
	}
	paths := []string{git, strings.TrimSpace(helpers) + "/git-remote-http"}
	for _, program := range paths {
		libraries, err := output(command(ctx, nil, "ldd", program))
		if err != nil {
			return nil, err
		}
		paths = append(paths, libraryPath.FindAllString(libraries, -1)...)
	}
	slices.Sort(paths)

	var files []release.File
	for _, path := range slices.Compact(paths) {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if path == git {
			path = "/bin/git"
		}
		files = append(files, release.File{Name: path[1:], Mode: 0o755, Content: content})
	}
	return files, nil
}
