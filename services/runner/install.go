package runner

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
)

// install copies this program into dir, replacing even a copy that is running.
func install(dir, users, folder string) error {
	if folder != "" {
		// The kubelet makes do without it, and a full volume must not keep the pod from starting.
		_ = os.MkdirAll(folder, 0o755)
	}
	if users != "" {
		if err := writeUsers(users); err != nil {
			return err
		}
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	source, err := os.Open(self)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	temp, err := os.CreateTemp(dir, "."+binaryName+"-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = io.Copy(temp, source)
	if err := errors.Join(err, temp.Chmod(0o755), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), filepath.Join(dir, binaryName))
}

// stay keeps the installer's container running, as a pod is not ready while one has ended.
func stay() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	<-ctx.Done()
	return nil
}
