package cluster

import (
	"bytes"
	"context"
	"fmt"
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
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/lullwake/lullwake/test/release"
)

// WorkloadImage is busybox with all its applets and /tmp. Like the real one, it has no user of uid 1000.
// By default it sleeps, so it is the node's pause image too. A change takes a new tag, or a node keeps the old one.
const WorkloadImage = "localhost/lullwake-busybox:v2"

const runnerProgram = "lullwake-runner"

type image struct {
	v1.Image
	name string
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
	files := []release.File{
		{Name: "bin/", Mode: 0o755},
		{Name: "bin/busybox", Mode: 0o755, Content: busybox},
		{Name: "etc/", Mode: 0o755},
		{Name: "etc/group", Mode: 0o644, Content: []byte("root:x:0:\nnobody:x:65534:\n")},
		{Name: "etc/passwd", Mode: 0o644, Content: []byte("root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")},
		{Name: "tmp/", Mode: 0o1777},
		{Name: "usr/", Mode: 0o755},
		{Name: "usr/bin", Link: "../bin"}, // for scripts that start with /usr/bin/env
	}
	for _, applet := range strings.Fields(applets) {
		if applet != "busybox" {
			files = append(files, release.File{Name: "bin/" + applet, Link: "busybox"})
		}
	}
	img, err := assemble(files, "sleep", "inf")
	return image{img, WorkloadImage}, err
}

// programImage builds the release's image of a program in the checkout at root.
func programImage(ctx context.Context, root, program string) (image, error) {
	img, err := release.Builder{Root: root, Bin: filepath.Join(root, "build", "cluster")}.Image(ctx, program, runtime.GOARCH)
	if err != nil {
		return image{}, err
	}
	return tagByContent(img, program)
}

// tagByContent makes a new runner, and only a new one, change the template and so replace the
// pool's members.
func tagByContent(img v1.Image, repository string) (image, error) {
	id, err := img.ConfigName()
	if err != nil {
		return image{}, err
	}
	return image{img, "localhost/" + repository + ":" + id.Hex[:12]}, nil
}

// assemble makes an image of one uncompressed layer. The same files give the same bytes.
func assemble(files []release.File, entrypoint ...string) (v1.Image, error) {
	layer, err := release.Tar(files...)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: "1000:1000", Env: []string{"PATH=/bin"}, Entrypoint: entrypoint},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, static.NewLayer(layer, types.DockerUncompressedLayer))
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
	if loaded, err := isLoaded(ctx, tools, i.name); loaded || err != nil {
		return err
	}
	log.Printf("loading %s", i.name)
	archive, err := i.archive()
	if err != nil {
		return err
	}
	importer := ctrImages(ctx, tools, "import", "-")
	importer.Stdin = bytes.NewReader(archive)
	return run(importer)
}

func isLoaded(ctx context.Context, tools toolbox, name string) (bool, error) {
	var loaded string
	err := await(ctx, "containerd", func() (err error) {
		// check, unlike list, leaves out an image whose import was interrupted.
		loaded, err = output(ctrImages(ctx, tools, "check", "--quiet"))
		return err
	})
	return slices.Contains(strings.Fields(loaded), name), err
}

func ctrImages(ctx context.Context, tools toolbox, args ...string) *exec.Cmd {
	return command(ctx, nil, tools.path(systemBundle, "usr/bin/ctr"),
		append([]string{"--address", containerdSocket, "--namespace", "k8s.io", "images"}, args...)...)
}
