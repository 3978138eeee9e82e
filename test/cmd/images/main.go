// Command images builds every program's image from the checkout in the working folder, and
// prints their names and digests. docs/install.md describes them.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/lullwake/lullwake/test/release"
)

type options struct {
	version, registry, platforms, out string
	push                              bool
}

func main() {
	var o options
	flag.StringVar(&o.version, "version", "", "the images' tag (default what git describes)")
	flag.StringVar(&o.registry, "registry", "", "the start of the images' names (default "+release.Registry+")")
	flag.StringVar(&o.platforms, "platforms", "", "a list such as linux/amd64,linux/arm64 (default all)")
	flag.StringVar(&o.out, "out", "build/images", "the folder to write to")
	flag.BoolVar(&o.push, "push", false, "push the images too, with the credentials of docker login")
	flag.Parse()
	if err := run(o, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(o options, stdout io.Writer) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	platforms, err := release.Pick(release.ImagePlatforms, o.platforms)
	if err != nil {
		return err
	}
	builder, err := release.FromGit(ctx, ".", o.version)
	if err != nil {
		return err
	}
	registry := cmp.Or(o.registry, release.Registry)
	built := map[name.Tag]v1.ImageIndex{}
	for _, program := range release.Programs {
		// Strict, or a name without a host would go to Docker Hub.
		tag, err := name.NewTag(release.Repository(registry, program)+":"+builder.Version, name.StrictValidation)
		if err != nil {
			return fmt.Errorf("the registry %q is not of the form HOST or HOST/PATH: %w", registry, err)
		}
		index, err := builder.Index(ctx, program, platforms)
		if err != nil {
			return err
		}
		if err := release.WriteLayout(filepath.Join(o.out, program+".tar"), tag, index); err != nil {
			return err
		}
		digest, err := index.Digest()
		if err != nil {
			return err
		}
		fmt.Fprintf(stdout, "%s@%s\n", tag, digest)
		built[tag] = index
	}
	if !o.push {
		return nil
	}
	// Only now, so that a program that does not compile leaves no half of a release.
	for tag, index := range built {
		if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
			return fmt.Errorf("push %s: %w", tag, err)
		}
	}
	return nil
}
