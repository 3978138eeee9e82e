// Package release builds Lullwake's images and archives. It needs Go and no container engine,
// and the same source, version and Go toolchain give the same bytes on any machine.
package release

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const module = "github.com/lullwake/lullwake"

// Programs are the folders of cmd. Each has an image.
var Programs = []string{
	"lullwake", "lullwake-broker", "lullwake-gateway", "lullwake-ingest",
	"lullwake-runner", "lullwake-watcher", "lullwake-worker",
}

// A version names files and tags images, so it is held to what a tag may be.
var versionPattern = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

// Builder builds from one source tree. Without a version, a revision and a time, what it
// makes depends on the code alone.
type Builder struct {
	// Root is the source tree, and Bin a folder for the compiled programs.
	Root, Bin string

	Version, Revision string
	// Time dates the files and the images.
	Time time.Time
}

// FromGit returns a builder for the commit that is checked out at root. An empty version
// means that commit's tag, or else what git describe calls it.
func FromGit(ctx context.Context, root, version string) (Builder, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return Builder{}, err
	}
	git := func(args ...string) (string, error) { return output(ctx, root, nil, "git", args...) }
	if version == "" {
		if version, err = git("describe", "--tags", "--match=v*", "--always", "--dirty", "--abbrev=12"); err != nil {
			return Builder{}, err
		}
	}
	if !versionPattern.MatchString(version) {
		return Builder{}, fmt.Errorf("the version %q cannot tag an image: use up to 128 of A-Z a-z 0-9 _ . -, such as v1.2.3", version)
	}
	commit, err := git("log", "-1", "--no-show-signature", "--format=%H %ct")
	if err != nil {
		return Builder{}, err
	}
	revision, date, _ := strings.Cut(commit, " ")
	seconds, err := strconv.ParseInt(date, 10, 64)
	if err != nil {
		return Builder{}, fmt.Errorf("read the date of the commit: %w", err)
	}
	return Builder{
		Root: root, Bin: filepath.Join(root, "build", "release"),
		Version: version, Revision: revision, Time: time.Unix(seconds, 0).UTC(),
	}, nil
}

// compile returns a static executable.
func (b Builder) compile(ctx context.Context, program string, p Platform) ([]byte, error) {
	path, err := filepath.Abs(filepath.Join(b.Bin, p.OS+"_"+p.Arch, program))
	if err != nil {
		return nil, err
	}
	ldflags := "-ldflags=-s -w -X " + module + "/internal/version.stamp=" + b.Version
	if _, err := output(ctx, b.Root, environment(p), "go", "build", ldflags, "-o", path, "./cmd/"+program); err != nil {
		return nil, fmt.Errorf("build %s for %s: %w", program, p, err)
	}
	return os.ReadFile(path)
}

// environment keeps the machine's own settings from a release. Go takes an empty variable for
// unset and falls back on its env file, so each has a value.
func environment(p Platform) []string {
	return []string{
		"GOOS=" + p.OS, "GOARCH=" + p.Arch, "GOAMD64=v1", "GOARM64=v8.0",
		"CGO_ENABLED=0", "GOWORK=off", "GOFLAGS=-trimpath -buildvcs=false",
	}
}

func output(ctx context.Context, dir string, env []string, name string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", name, args[0], err, strings.TrimSpace(stderr.String()))
	}
	return strings.TrimSpace(string(stdout)), nil
}
