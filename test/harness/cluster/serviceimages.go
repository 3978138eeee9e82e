package cluster

import (
	"context"
	"os"
	"path/filepath"
	"regexp"

	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/test/release"
)

// LoadServiceImages gives the node the services of the checkout at root, and stand-ins for the
// images of NATS, Temporal and Garage that hold the real servers. It returns the name of each by the
// repository that the manifests name.
func (Node) LoadServiceImages(ctx context.Context, root, natsServer string) (map[string]string, error) {
	tools, err := userToolbox()
	if err != nil {
		return nil, err
	}
	builds := map[string]func() (image, error){"nats": func() (image, error) { return serverImage(natsServer, "nats") }}
	builds["dxflrs/garage"] = func() (image, error) { return garageImage(ctx) }
	for _, service := range []string{"ingest", "worker", "watcher", "gateway", "broker"} {
		program := "lullwake-" + service
		builds[release.Repository(release.Registry, program)] = func() (image, error) { return programImage(ctx, root, program) }
	}
	names := map[string]string{"temporalio/temporal": temporalImage}
	var loads errgroup.Group
	loads.Go(func() error { return loadTemporal(ctx, tools) })
	loads.Go(func() error {
		for repository, build := range builds {
			img, err := build()
			if err != nil {
				return err
			}
			names[repository] = img.name
			loads.Go(func() error { return img.load(ctx, tools) })
		}
		return nil
	})
	return names, loads.Wait()
}

// It is tagged by version, because it is too large to pack just to learn its digest.
const temporalImage = "localhost/temporal:" + temporalCLIVersion

func loadTemporal(ctx context.Context, tools toolbox) error {
	if loaded, err := isLoaded(ctx, tools, temporalImage); loaded || err != nil {
		return err
	}
	if err := tools.ensure(ctx, temporalBundle); err != nil {
		return err
	}
	img, err := serverImage(tools.path(temporalBundle, "bin/temporal"), "temporal")
	if err != nil {
		return err
	}
	img.name = temporalImage
	return img.load(ctx, tools)
}

// serverImage has a program that needs no libraries as its entry point. It may need a loader.
func serverImage(path, repository string) (image, error) {
	binary, err := os.ReadFile(path)
	if err != nil {
		return image{}, err
	}
	program := filepath.Base(path)
	files := []release.File{{Name: "bin/" + program, Mode: 0o755, Content: binary}}
	if loader := loaderPath.Find(binary[:min(len(binary), 8192)]); loader != nil {
		content, err := os.ReadFile(string(loader))
		if err != nil {
			return image{}, err
		}
		files = append(files, release.File{Name: string(loader[1:]), Mode: 0o755, Content: content})
	}
	img, err := assemble(files, program)
	if err != nil {
		return image{}, err
	}
	return tagByContent(img, repository)
}

var loaderPath = regexp.MustCompile(`/lib(64)?/ld-linux[\w.-]+`)
