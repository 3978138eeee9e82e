package files

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/lullwake/lullwake/internal/disk"
	"github.com/lullwake/lullwake/internal/wire"
)

const tempPrefix = ".lullwake-"

// Upload is content that waits on the volume for its write.
type Upload struct {
	path string
	size int64
	// tree, in place of path, is set if it is an archive that has been unpacked ahead.
	tree *stagedTree
}

// Stage stores content, to its end. expected, if known, is the write that it is for, and may then be
// the only one that it is good for.
func (w *Workspace) Stage(ctx context.Context, content io.Reader, expected *wire.File) (*Upload, error) {
	if w.makesNewFolder(expected) {
		return w.unpackAhead(ctx, content, expected)
	}
	return stage(ctx, w.staging(), content)
}

func stage(ctx context.Context, dir string, content io.Reader) (*Upload, error) {
	f, err := os.CreateTemp(dir, tempPrefix)
	if err != nil {
		return nil, err
	}
	u := &Upload{path: f.Name()}
	u.size, err = disk.Fill(ctx, f, content)
	if err := errors.Join(err, f.Close()); err != nil {
		u.Discard()
		return nil, err
	}
	return u, nil
}

// Open returns the content, which stays readable after Discard.
func (u *Upload) Open() (*os.File, error) {
	if u == nil || u.tree != nil {
		return nil, wire.Failf("upload_missing", "its content has not been uploaded")
	}
	return os.Open(u.path)
}

// Discard frees the upload's room, unless a write has taken it. A nil Upload has none.
func (u *Upload) Discard() {
	switch {
	case u == nil:
	case u.tree != nil:
		u.tree.discard()
	default:
		_ = os.Remove(u.path)
	}
}

func (w *Workspace) write(ctx context.Context, path string, f wire.File, upload *Upload) (*wire.FileOutcome, error) {
	if f.Uploaded && f.Archive && upload != nil && upload.tree != nil {
		if upload.size > f.MaxSize {
			return nil, tooLarge(f.MaxSize)
		}
		return w.place(upload.tree, path, f.MaxSize)
	}
	content := io.NewSectionReader(bytes.NewReader(f.Content), 0, int64(len(f.Content)))
	if f.Uploaded {
		staged, err := upload.Open()
		if err != nil {
			return nil, err
		}
		defer staged.Close()
		content = io.NewSectionReader(staged, 0, upload.size)
	} else {
		upload = nil
	}
	switch {
	case content.Size() > f.MaxSize:
		return nil, tooLarge(f.MaxSize)
	case f.Archive:
		return w.unpack(ctx, path, content, f.MaxSize)
	case namesFolder(f.Path):
		return nil, syscall.EISDIR
	case isDevNull(path):
		return &wire.FileOutcome{Mode: devNullMode}, nil
	}
	done, err := w.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	if f.Append {
		if o, err := appendTo(ctx, path, content, f); !errors.Is(err, fs.ErrNotExist) {
			return o, err
		}
	}
	return w.replace(ctx, path, content, upload, f)
}

// appendTo adds to the file in place, so that a process that has it open keeps the same file.
// A failure takes back what was added.
func appendTo(ctx context.Context, path string, content *io.SectionReader, f wire.File) (*wire.FileOutcome, error) {
	file, info, err := openRegular(path, os.O_WRONLY|os.O_APPEND)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if content.Size() > f.MaxSize-info.Size() {
		return nil, tooLarge(f.MaxSize)
	}
	n, err := copyAll(ctx, file, content)
	if err == nil {
		err = setTraits(file, f)
	}
	if err == nil {
		err = flush(file)
	}
	now, statErr := file.Stat()
	if err := errors.Join(err, statErr); err != nil {
		if statErr == nil && now.Size() == info.Size()+n {
			_ = file.Truncate(info.Size())
		}
		return nil, err
	}
	return &wire.FileOutcome{Size: now.Size(), Mode: modeBits(now)}, nil
}
