package temporal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/dev/child"
	"github.com/lullwake/lullwake/internal/filelock"
)

// The server does not compile with this module's dependencies, so it is built on its own.
const (
	pinnedPackage = "go.temporal.io/server/cmd/server"
	pinnedVersion = "v1.32.1"
)

const progressInterval = 10 * time.Second

// Pinned returns the path of the pinned server in the user's cache.
// If it is not there yet, Pinned builds it and tells progress how that goes.
func Pinned(ctx context.Context, progress io.Writer) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a place for the Temporal server: %w", err)
	}
	path := filepath.Join(cache, "lullwake", "temporal-server-"+pinnedVersion)
	if exists(path) {
		return path, nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	lock, err := filelock.Try(path + ".lock")
	if errors.Is(err, filelock.ErrHeld) {
		fmt.Fprintln(progress, "Waiting for another process to finish building Temporal.")
		lock, err = filelock.Wait(ctx, path+".lock")
	}
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if exists(path) {
		return path, nil
	}
	return path, build(ctx, path, progress)
}

// build makes the server appear at path whole or not at all.
func build(ctx context.Context, path string, progress io.Writer) error {
	goTool, err := exec.LookPath("go")
	if err != nil {
		return errors.New("Temporal is missing and there is no Go to build it with: put the temporal CLI or go on PATH")
	}
	staging := path + ".build"
	if err := errors.Join(os.RemoveAll(staging), os.Mkdir(staging, 0o755)); err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	logPath := filepath.Join(staging, "log")
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer log.Close()

	fmt.Fprintf(progress, "Building Temporal %s into %s.\nThis happens once and takes a few minutes.\n",
		pinnedVersion, filepath.Dir(path))
	cmd := exec.Command(goTool, "install", "-v", pinnedPackage+"@"+pinnedVersion)
	cmd.Dir, cmd.Stdout, cmd.Stderr = staging, log, log
	cmd.Env = append(cmd.Environ(), "GOBIN="+staging, "GOTMPDIR="+staging, "CGO_ENABLED=0", "GOOS=", "GOARCH=")
	process, err := child.Start(cmd)
	if err != nil {
		return err
	}
	defer process.Kill()

	began := time.Now()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(progressInterval):
			output, _ := os.ReadFile(logPath) // Progress is only a courtesy.
			fetched := bytes.Count(output, []byte("go: downloading"))
			fmt.Fprintf(progress, "  %s: %d modules fetched, %d packages compiled\n",
				time.Since(began).Round(time.Second), fetched, bytes.Count(output, []byte("\n"))-fetched)
		case <-process.Done():
			if err := process.Wait(); err != nil {
				return fmt.Errorf("build Temporal: %w\n%s", err, lastLines(logPath))
			}
			return os.Rename(filepath.Join(staging, "server"), path)
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// lastLines returns the end of a log, indented, to explain a failure.
func lastLines(path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		return "  " + err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	lines = lines[max(0, len(lines)-5):]
	for i, line := range lines {
		lines[i] = fmt.Sprintf("  %.400s", line)
	}
	return strings.Join(lines, "\n")
}
