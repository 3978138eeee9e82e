// Command dist builds the CLI's archives from the checkout in the working folder, and prints
// their paths. docs/install.md describes them.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/lullwake/lullwake/test/release"
)

func main() {
	version := flag.String("version", "", "the release (default what git describes)")
	platforms := flag.String("platforms", "", "a list such as linux/amd64,darwin/arm64 (default all)")
	out := flag.String("out", "dist", "the folder to write to")
	flag.Parse()
	if err := run(*version, *platforms, *out); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(version, platformList, out string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	platforms, err := release.Pick(release.ArchivePlatforms, platformList)
	if err != nil {
		return err
	}
	builder, err := release.FromGit(ctx, ".", version)
	if err != nil {
		return err
	}
	return builder.WriteArchives(ctx, out, platforms, func(path string) { fmt.Println(path) })
}
