package local

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/lullwake/lullwake/internal/filelock"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// changeLog is a file with a line for each change, holding the sandbox's Ref. Following it takes
// one descriptor, where watching the sandboxes' own files would take one each on macOS, and it
// names a sandbox of which nothing is left.
type changeLog struct {
	path string
	// guard is the folder whose lock writers hold.
	guard string
	// limit is the size at which the file is replaced by an empty one. Every sandbox is then reported again.
	limit int64
}

func (l changeLog) add(ctx context.Context, ref sandbox.Ref) error {
	line, err := json.Marshal(ref)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	unlock, err := filelock.Folder(ctx, l.guard)
	if err != nil {
		return fmt.Errorf("announce the change: %w", err)
	}
	defer unlock()
	if info, err := os.Stat(l.path); err == nil && info.Size() >= l.limit {
		if err := os.Remove(l.path); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	// The first newline ends a line that a full disk cut short.
	_, err = fmt.Fprintf(file, "\n%s\n", line)
	return errors.Join(err, file.Close())
}

// follower reads a changeLog as it grows.
type follower struct {
	path    string
	file    *os.File
	partial []byte
}

// follow starts at the end of the log.
func (l changeLog) follow() (*follower, error) {
	f := &follower{path: l.path}
	if err := f.open(); err != nil {
		return nil, err
	}
	if _, err := f.file.Seek(0, io.SeekEnd); err != nil {
		return nil, errors.Join(err, f.file.Close())
	}
	return f, nil
}

func (f *follower) open() (err error) {
	f.file, err = os.OpenFile(f.path, os.O_RDONLY|os.O_CREATE, 0o600)
	return err
}

func (f *follower) close() { _ = f.file.Close() }

// next returns the Refs added since the last call. If the file was replaced meanwhile, a whole
// file may have come and gone unseen.
func (f *follower) next() (refs []sandbox.Ref, replaced bool, err error) {
	// Asked first, because nothing is added to a file once it has been replaced.
	replaced = !filelock.IsAt(f.file, f.path)
	data, err := io.ReadAll(f.file)
	if err != nil {
		return nil, false, err
	}
	lines := bytes.Split(append(f.partial, data...), []byte("\n"))
	f.partial = bytes.Clone(lines[len(lines)-1])
	for _, line := range lines[:len(lines)-1] {
		var ref sandbox.Ref
		if json.Unmarshal(line, &ref) == nil {
			refs = append(refs, ref)
		}
	}
	if !replaced {
		return refs, false, nil
	}
	f.close()
	if err := f.open(); err != nil {
		return nil, false, err
	}
	more, _, err := f.next()
	return append(refs, more...), true, err
}
