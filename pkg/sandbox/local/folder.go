package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/lullwake/lullwake/internal/filelock"
	"github.com/lullwake/lullwake/internal/jsonfile"
	"github.com/lullwake/lullwake/internal/tree"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

const (
	stateVersion = 1

	stateFile    = "state.json"
	deletingFile = "deleting.json"
	logFile      = "runner.log"
	socketFile   = "runner.sock"
	rootFolder   = "root"
)

// state is what is stored of a sandbox. Whether its runner lives is asked of the kernel each time.
type state struct {
	Version    int         `json:"version"`
	Ref        sandbox.Ref `json:"ref"`
	UID        string      `json:"uid"`
	Created    time.Time   `json:"created"`
	Generation int64       `json:"generation"`
	Fence      uint64      `json:"fence"`
	Suspended  bool        `json:"suspended"`
	// Env is added to each runner's environment.
	Env []string `json:"env,omitempty"`
	// PodUID, Runner and Build are those of the latest runner, which may have ended.
	PodUID string  `json:"podUid"`
	Runner process `json:"runner"`
	Build  string  `json:"build,omitempty"`
	// Ended says how the runner before it ended.
	Ended string `json:"ended,omitempty"`

	deleting bool
}

// folder is the path of one sandbox.
type folder string

func (f folder) name() string { return filepath.Base(string(f)) }

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

// locked calls apply with the state, or nil if there is none, while no one else may change it.
// It does nothing if the folder does not exist.
func (f folder) locked(ctx context.Context, apply func(*state) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	unlock, err := filelock.Folder(ctx, string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unlock()
	s, err := f.load()
	if err != nil {
		return err
	}
	return apply(s)
}

// load returns nil if there is no sandbox. It needs no lock.
func (f folder) load() (*state, error) {
	for _, name := range []string{stateFile, deletingFile} {
		data, err := os.ReadFile(f.path(name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		s := &state{deleting: name == deletingFile}
		err = json.Unmarshal(data, s)
		if s.Version > stateVersion {
			return nil, fmt.Errorf("%w: %s has format %d and this Lullwake reads up to %d: upgrade it",
				sandbox.ErrRefused, f.path(name), s.Version, stateVersion)
		}
		if err != nil {
			return nil, fmt.Errorf("%s is damaged: %w", f.path(name), err)
		}
		return s, nil
	}
	return nil, nil
}

func (f folder) save(s *state) error {
	s.Version = stateVersion
	return jsonfile.Write(f.path(stateFile), s)
}

// remove deletes the state last, so the sandbox is not absent while any of its files is left.
func (f folder) remove(ctx context.Context) error {
	entries, err := os.ReadDir(string(f))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Name() == deletingFile {
			continue
		}
		if err := tree.RemoveAll(ctx, f.path(entry.Name())); err != nil {
			return err
		}
	}
	return os.RemoveAll(string(f))
}
