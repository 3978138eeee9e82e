package cluster

import (
	"context"
	"os"
	"path/filepath"

	"github.com/lullwake/lullwake/test/release"
)

const garageVersion = "2.2.0"

// The node does not need it, so it is installed when a test first does.
var garageBundle = bundle{"garage", []string{"garage=" + garageVersion}, installConda}

// Garage returns the path of that S3 server, which it installs if it must.
func Garage(ctx context.Context) (string, error) {
	tools, err := userToolbox()
	if err != nil {
		return "", err
	}
	return tools.path(garageBundle, "bin/garage"), tools.ensure(ctx, garageBundle)
}

// garageImage stands in for the makers' own, whose program needs no libraries.
func garageImage(ctx context.Context) (image, error) {
	program, err := Garage(ctx)
	if err != nil {
		return image{}, err
	}
	libraries, err := output(command(ctx, nil, "ldd", program))
	if err != nil {
		return image{}, err
	}
	var files []release.File
	for _, path := range append(libraryPath.FindAllString(libraries, -1), program) {
		file := release.File{Name: "lib/" + filepath.Base(path), Mode: 0o755}
		if path == program {
			file.Name = "garage"
		} else if loaderPath.MatchString(path) {
			file.Name = path[1:]
		}
		if file.Content, err = os.ReadFile(path); err != nil {
			return image{}, err
		}
		files = append(files, file)
	}
	img, err := assemble(files, "/garage")
	if err != nil {
		return image{}, err
	}
	return tagByContent(img, "garage")
}
