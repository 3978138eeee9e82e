package dev

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/dev/connection"
	"github.com/lullwake/lullwake/internal/filelock"
	"github.com/lullwake/lullwake/internal/jsonfile"
)

const folderFormat = 2

// forgetfulFormat is that of the folders that kept no settings.
const forgetfulFormat = 1

// LogFile is the services' log in the folder.
const LogFile = "dev.log"

// SnapshotFolder is its store of snapshots, unless it has been given another.
const SnapshotFolder = "snapshots"

// What else the folder holds, besides connection.json.
const (
	manifestFile   = "dev.json"
	lockFile       = "dev.lock"
	natsFolder     = "nats"
	temporalFolder = "temporal"
	localFolder    = "local"
)

// lockPatience lets a dev that was just killed finish dying.
const lockPatience = time.Second

// manifest is what a folder keeps from one run to the next.
type manifest struct {
	Format   int    `json:"format"`
	Provider string `json:"provider"`
	// Installation keeps apart the sandboxes of folders that use one cluster.
	Installation string `json:"installation"`
	// The credentials are kept so that clients can reconnect after a restart.
	NATSPassword string `json:"natsPassword"`
	Token        string `json:"token"`
	// KeySecret signs the sessions' keys, and ProxyPorts is the block of ports that the proxy last had.
	KeySecret  string `json:"keySecret"`
	ProxyPorts int    `json:"proxyPorts,omitempty"`
	// Settings hold until they are given again or forgotten.
	Settings map[string]string `json:"settings,omitempty"`
	// ConfigUnknown says that a run which kept no settings may have had a profile file.
	ConfigUnknown bool `json:"configUnknown,omitempty"`
}

// folder is a folder that this process alone uses.
type folder struct {
	manifest
	dir  string
	lock *os.File
}

func openFolder(ctx context.Context, dir string) (*folder, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("make the folder: %w", err)
	}
	f := &folder{dir: dir}
	if err := f.takeLock(ctx); err != nil {
		return nil, err
	}
	err = errors.Join(os.WriteFile(f.path(lockFile), []byte(strconv.Itoa(os.Getpid())), 0o600), f.load())
	if err == nil {
		err = f.recoverConfig()
	}
	// A dev that was killed has left its connection file.
	if err := errors.Join(err, connection.Remove(dir)); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

// recoverConfig takes the profile file of a folder that kept no settings from the connection file,
// which is there if its last dev was killed.
func (f *folder) recoverConfig() error {
	last, _ := connection.Read(f.dir) // Without it, nothing is known.
	if f.Format != forgetfulFormat || last.ConfigFile == "" {
		return nil
	}
	f.Settings = map[string]string{configFlag: last.ConfigFile}
	return f.save()
}

func (f *folder) takeLock(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	f.lock, err = filelock.Wait(ctx, f.path(lockFile))
	if errors.Is(err, filelock.ErrHeld) {
		holder, _ := os.ReadFile(f.path(lockFile)) // The refusal stands without it.
		return fmt.Errorf("%s is in use by another lullwake dev, process %.20s: stop that one, or choose another --dir", f.dir, holder)
	}
	return err
}

func (f *folder) load() error {
	path := f.path(manifestFile)
	f.KeySecret = rand.Text() + rand.Text() // Unless the file has one.
	err := jsonfile.Read(path, &f.manifest)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		f.Format, f.Installation = folderFormat, "dev-"+strings.ToLower(rand.Text()[:12])
		f.NATSPassword, f.Token = rand.Text(), rand.Text()
		return nil
	case f.Format > folderFormat: // Comes before err, since a later format may not decode.
		return fmt.Errorf("%s has format %d and this lullwake knows only %d: upgrade it, or choose another --dir", f.dir, f.Format, folderFormat)
	case err != nil:
		return err
	case f.Format < 1 || f.Installation == "" || f.NATSPassword == "" || f.Token == "" || f.KeySecret == "":
		return fmt.Errorf("%s is damaged or not Lullwake's: choose another --dir", path)
	}
	return nil
}

// remember stores the settings for later runs.
func (f *folder) remember(s settings) error {
	f.Format, f.Settings, f.ConfigUnknown = folderFormat, s.values, s.configUnknown
	return f.save()
}

func (f *folder) save() error { return jsonfile.Write(f.path(manifestFile), f.manifest) }

// createLog starts a new log and keeps the one before it.
func (f *folder) createLog() (*os.File, error) {
	path := f.path(LogFile)
	_ = os.Rename(path, path+".1") // There is none the first time.
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *folder) close() { _ = f.lock.Close() }
