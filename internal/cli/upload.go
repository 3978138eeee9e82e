package cli

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/lullwake/lullwake/internal/archive"
	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/pkg/events"
)

func (a *app) upload(ctx context.Context, s session, from, to string) (copied, error) {
	if from == "-" {
		return a.write(ctx, s, events.FileWrite{Path: to}, readUntilDone(ctx, a.stdin), unknownSize)
	}
	f, err := os.Open(from)
	if err != nil {
		return copied{}, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return copied{}, err
	}
	if err := s.CheckFileSize(ctx, leastSize(from, info)); err != nil {
		return copied{}, fmt.Errorf("write %s:%s: %w", s.name, to, err)
	}
	if to, err = remoteTarget(ctx, s, from, to); err != nil {
		return copied{}, err
	}
	switch {
	case info.Mode().IsRegular():
		return a.write(ctx, s, events.FileWrite{Path: to, Mode: new(events.Mode(info.Mode().Perm()))}, f, info.Size())
	case info.IsDir():
		packed, packer := io.Pipe()
		defer packed.Close()
		go func() { packer.CloseWithError(archive.Pack(ctx, packer, from)) }()
		return a.write(ctx, s, events.FileWrite{Path: to, Archive: true}, packed, unknownSize)
	default:
		return a.write(ctx, s, events.FileWrite{Path: to}, readUntilDone(ctx, f), unknownSize)
	}
}

// leastSize is that of a regular file, or of those in a folder. Reading reports what cannot be read.
func leastSize(path string, info fs.FileInfo) (size int64) {
	if info.Mode().IsRegular() {
		return info.Size()
	}
	if info.IsDir() {
		_ = filepath.WalkDir(path+"/", func(_ string, entry fs.DirEntry, failure error) error {
			if failure == nil && entry.Type().IsRegular() {
				if info, err := entry.Info(); err == nil {
					size += info.Size()
				}
			}
			return nil
		})
	}
	return size
}

// remoteTarget puts the copy inside the destination if that is a folder, or is written as one.
func remoteTarget(ctx context.Context, s session, from, to string) (string, error) {
	if to != "." && !strings.HasSuffix(to, "/") {
		probe, err := s.Do(ctx, &events.FileRead{Path: to, Length: new(int64(0)), Queue: s.queue})
		switch {
		case err != nil:
			return "", err
		case probe.Reason == events.ReasonDenied:
			// A profile may allow writing what it does not allow reading.
			return to, nil
		case probe.Outcome != events.OutcomeOK && probe.Outcome != events.OutcomeFailed:
			return "", probe.Err()
		case probe.Reason != reasonIsDirectory:
			return to, nil
		}
	}
	if name := nameInFolder(from); name != "." {
		return strings.TrimSuffix(to, "/") + "/" + filename.Spell(name), nil
	}
	return to, nil
}

func (a *app) write(ctx context.Context, s session, request events.FileWrite, content io.Reader, size int64) (copied, error) {
	bar := a.newProgress(content, size)
	request.Queue = s.queue
	err := s.WriteFile(ctx, request, bar)
	bar.clear()
	if err != nil {
		if ctx.Err() != nil && bar.complete {
			a.notef("not waiting any longer; the copy may still be made")
		}
		return copied{}, fmt.Errorf("write %s:%s: %w", s.name, request.Path, err)
	}
	return copied{Path: request.Path, Bytes: bar.done}, nil
}
