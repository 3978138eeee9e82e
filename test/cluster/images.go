package cluster

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// WorkloadImage is busybox with all its applets, /tmp and a user of uid 1000.
// By default it sleeps, so it is the node's pause image too.
const WorkloadImage = "localhost/lullwake-busybox:test"

const runnerRepository = "localhost/lullwake-runner"

type image struct {
	v1.Image
	name string
}

// An entry is a file, a folder (its name ends in a slash) or a symbolic link.
type entry struct {
	name    string
	mode    int64
	content []byte
	link    string
}

func workloadImage(ctx context.Context, tools toolbox) (image, error) {
	path := tools.matching(busyboxBundle, "bin/busybox", "usr/bin/busybox")
	busybox, err := os.ReadFile(path)
	if err != nil {
		return image{}, fmt.Errorf("reading busybox from %s: %w", tools.path(busyboxBundle, ""), err)
	}
	applets, err := output(command(ctx, nil, path, "--list"))
	if err != nil {
		return image{}, err
	}
	entries := []entry{
		{name: "bin/", mode: 0o755},
		{name: "bin/busybox", mode: 0o755, content: busybox},
		{name: "etc/", mode: 0o755},
		{name: "etc/group", mode: 0o644, content: []byte("root:x:0:\nsandbox:x:1000:\n")},
		{name: "etc/passwd", mode: 0o644, content: []byte("root:x:0:0::/:/bin/sh\nsandbox:x:1000:1000::/tmp:/bin/sh\n")},
		{name: "tmp/", mode: 0o1777},
		{name: "usr/", mode: 0o755},
		{name: "usr/bin", link: "../bin"}, // for scripts that start with /usr/bin/env
	}
	for _, applet := range strings.Fields(applets) {
		if applet != "busybox" {
			entries = append(entries, entry{name: "bin/" + applet, link: "busybox"})
		}
	}
	img, err := assemble(entries, "sleep", "inf")
	return image{img, WorkloadImage}, err
}

// runnerImage builds the runner of the checkout at root.
func runnerImage(ctx context.Context, root string) (image, error) {
	path := filepath.Join(root, "build", "cluster", "lullwake-runner")
	build := command(ctx, []string{"CGO_ENABLED=0", "GOOS=linux", "GOARCH=" + runtime.GOARCH},
		"go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "./cmd/lullwake-runner")
	build.Dir = root
	if err := run(build); err != nil {
		return image{}, err
	}
	binary, err := os.ReadFile(path)
	if err != nil {
		return image{}, err
	}
	return packRunner(binary)
}

// packRunner tags the image by its content. So a new runner changes the
// template, which makes the pool replace its members, and only a new one does.
func packRunner(binary []byte) (image, error) {
	img, err := assemble([]entry{
		{name: "bin/", mode: 0o755},
		{name: "bin/lullwake-runner", mode: 0o755, content: binary},
	}, "lullwake-runner")
	if err != nil {
		return image{}, err
	}
	id, err := img.ConfigName()
	if err != nil {
		return image{}, err
	}
	return image{img, runnerRepository + ":" + id.Hex[:12]}, nil
}

// assemble makes an image of one layer. The same entries give the same bytes.
func assemble(entries []entry, cmd ...string) (v1.Image, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, e := range entries {
		header := &tar.Header{Name: e.name, Mode: e.mode, Size: int64(len(e.content)), Linkname: e.link}
		if e.link != "" {
			header.Typeflag = tar.TypeSymlink
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(e.content); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(archive.Bytes())), nil
	})
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: "1000:1000", Env: []string{"PATH=/bin"}, Cmd: cmd},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// archive returns the image in the format of docker save.
func (i image) archive() ([]byte, error) {
	tag, err := name.NewTag(i.name)
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	err = tarball.Write(tag, i.Image, &archive)
	return archive.Bytes(), err
}

// load gives the node's containerd the image, unless it has one of that name.
func (i image) load(ctx context.Context, tools toolbox) error {
	ctr := func(args ...string) *exec.Cmd {
		return command(ctx, nil, tools.path(systemBundle, "usr/bin/ctr"),
			append([]string{"--address", containerdSocket, "--namespace", "k8s.io", "images"}, args...)...)
	}
	// check, unlike list, leaves out an image whose import was interrupted.
	var loaded string
	err := await(ctx, "containerd", func() (err error) {
		loaded, err = output(ctr("check", "--quiet"))
		return err
	})
	if err != nil || slices.Contains(strings.Fields(loaded), i.name) {
		return err
	}
	log.Printf("loading %s", i.name)
	archive, err := i.archive()
	if err != nil {
		return err
	}
	importer := ctr("import", "-")
	importer.Stdin = bytes.NewReader(archive)
	return run(importer)
}
