package cluster

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/lullwake/lullwake/test/release"
)

// This file makes the stand-in for the image of examples/e2b/Dockerfile.

const (
	e2bName       = "lullwake-e2b"
	e2bRepository = "registry.example.com/" + e2bName
	e2bPython     = "/usr/local"
	layerFile     = "layer.tar"
)

// e2bBundles each hold one layer of the image, ready to load.
var e2bBundles = []bundle{
	{"e2b-shell", []string{
		"bash", "coreutils", "curl", "dash", "diffutils", "findutils", "git", "grep", "gzip",
		"libc-bin", "mawk", "ncurses-base", "procps", "sed", "tar",
	}, packShell},
	{"e2b-python", []string{"python=3.12", "ipykernel=7.4.0", "matplotlib-base=3.11.2", "pandas=3.0.6", "pip=26.2.1"}, packPython},
}

// loadE2BImage returns the image's name. That follows from what the image is made of, so a node
// that has it costs no reading of the layers.
func loadE2BImage(ctx context.Context, tools toolbox, root string) (string, error) {
	profile, err := os.ReadFile(filepath.Join(root, "examples", "e2b", "profile"))
	if err != nil {
		return "", err
	}
	files := []release.File{
		{Name: "etc/profile", Mode: 0o644, Content: profile},
		{Name: "usr/bin/awk", Link: "mawk"},
		{Name: "usr/bin/which", Link: "which.debianutils"},
	}
	config := v1.Config{User: "1000:1000", Env: []string{"PATH=/home/user/.local/bin:" + e2bPython + "/bin:/usr/bin:/bin"}}
	var layers []string
	for _, b := range e2bBundles {
		layers = append(layers, tools.path(b, layerFile))
	}
	name := fmt.Sprintf("localhost/%s:%.6x", e2bName, sha256.Sum256(fmt.Append(nil, files, config.Env, layers)))
	if loaded, err := isLoaded(ctx, tools, name); loaded || err != nil {
		return name, err
	}

	img, err := assemble(files)
	if err != nil {
		return "", err
	}
	for _, path := range layers {
		layer, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		if img, err = mutate.AppendLayers(img, static.NewLayer(layer, types.DockerUncompressedLayer)); err != nil {
			return "", err
		}
	}
	if img, err = mutate.Config(img, config); err != nil {
		return "", err
	}
	return name, image{img, name}.load(ctx, tools)
}

func packShell(ctx context.Context, dir string, packages []string) error {
	tree := filepath.Join(dir, "tree")
	// As if nothing were installed, so that every dependency comes.
	if err := unpackDebianWith(ctx, tree, packages, "-o", "Dir::State::status="+os.DevNull); err != nil {
		return err
	}
	return packLayer(ctx, tree, "./etc/profile", "./usr/share/doc", "./usr/share/info", "./usr/share/locale", "./usr/share/man",
		"./usr/share/perl", "./usr/lib/*/perl", "./usr/lib/*/gconv")
}

func packPython(ctx context.Context, dir string, packages []string) error {
	tree := filepath.Join(dir, "tree")
	prefix := filepath.Join(tree, e2bPython)
	if err := installConda(ctx, prefix, append([]string{"--relocate-prefix", e2bPython}, packages...)); err != nil {
		return err
	}
	// Nothing in a sandbox could store what it compiles here.
	if err := run(command(ctx, nil, filepath.Join(prefix, "bin", "python3"), "-m", "compileall", "-qq", "-j0", "-x", "/tests?/",
		"-s", tree, "-p", "/", filepath.Join(prefix, "lib", "python3.12"))); err != nil {
		return err
	}
	at := "." + e2bPython
	return packLayer(ctx, tree, "*.a", "*/site-packages/*/tests", "*/site-packages/debugpy*", "*/libpython3*", "*/idlelib",
		at+"/conda-meta", at+"/etc/conda", at+"/include", at+"/man", at+"/share/doc", at+"/share/gir-1.0", at+"/share/locale", at+"/share/man", at+"/share/terminfo")
}

// packLayer replaces a folder by a layer beside it. Each cluster loads that anew, so it leaves out
// the patterns of what no test needs.
func packLayer(ctx context.Context, tree string, without ...string) error {
	args := []string{"--create", "--file", filepath.Join(filepath.Dir(tree), layerFile), "--directory", tree, "--mode=go+rX"}
	for _, pattern := range without {
		args = append(args, "--exclude", pattern)
	}
	if err := run(command(ctx, nil, "tar", append(args, ".")...)); err != nil {
		return err
	}
	return os.RemoveAll(tree)
}
