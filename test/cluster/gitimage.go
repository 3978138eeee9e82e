package cluster

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

const gitRepository = "localhost/lullwake-git"

var libraryPath = regexp.MustCompile(`/\S+`)

// LoadGitImage gives the node [WorkloadImage] with this machine's git added, and returns its name.
func (n Node) LoadGitImage(ctx context.Context) (string, error) {
	tools, err := userToolbox()
	if err != nil {
		return "", err
	}
	base, err := workloadImage(ctx, tools)
	if err != nil {
		return "", err
	}
	entries, err := gitFiles(ctx)
	if err != nil {
		return "", err
	}
	git, err := assemble(entries)
	if err != nil {
		return "", err
	}
	layers, err := git.Layers()
	if err != nil {
		return "", err
	}
	both, err := mutate.AppendLayers(base.Image, layers...)
	if err != nil {
		return "", err
	}
	id, err := both.ConfigName()
	if err != nil {
		return "", err
	}
	img := image{both, gitRepository + ":" + id.Hex[:12]}
	return img.name, img.load(ctx, tools)
}

// gitFiles returns git, its helper for HTTP, and the libraries of both.
func gitFiles(ctx context.Context) ([]entry, error) {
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

	var entries []entry
	for _, path := range slices.Compact(paths) {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if path == git {
			path = "/bin/git"
		}
		entries = append(entries, entry{name: path[1:], mode: 0o755, content: content})
	}
	return entries, nil
}
