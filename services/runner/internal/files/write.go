package files

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/lullwake/lullwake/internal/archive"
	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/wire"
)

// maxEdit is the largest file that an edit takes into memory.
const maxEdit = 16 << 20

// Upload is content that waits on the volume for its write.
type Upload struct {
	path string
	size int64
}

// Stage stores content, if it has the given checksum.
func (w *Workspace) Stage(ctx context.Context, content io.Reader, sha256hex string) (*Upload, error) {
	hash := sha256.New()
	u, err := stage(ctx, w.staging(), io.TeeReader(content, hash))
	if err != nil {
		return nil, err
	}
	if sum := hex.EncodeToString(hash.Sum(nil)); sum != sha256hex {
		u.Discard()
		return nil, wire.Failf("checksum_mismatch", "its SHA-256 is %s, not %s", sum, sha256hex)
	}
	return u, nil
}

func stage(ctx context.Context, dir string, content io.Reader) (*Upload, error) {
	f, err := os.CreateTemp(dir, ".lullwake-*")
	if err != nil {
		return nil, err
	}
	u := &Upload{path: f.Name()}
	u.size, err = copyAll(ctx, f, content)
	if err := errors.Join(err, f.Close()); err != nil {
		u.Discard()
		return nil, err
	}
	return u, nil
}

// Discard frees the upload's room, unless a write has taken it. A nil Upload has none.
func (u *Upload) Discard() {
	if u != nil {
		_ = os.Remove(u.path)
	}
}

// install gives the upload its mode and its name, durably.
func (u *Upload) install(path string, mode uint32, old fs.FileInfo) error {
	f, err := os.Open(u.path)
	if err != nil {
		return err
	}
	if old != nil {
		// Only root may keep another user's file theirs.
		owner := old.Sys().(*syscall.Stat_t)
		_ = f.Chown(int(owner.Uid), int(owner.Gid))
	}
	if err := errors.Join(syscall.Fchmod(int(f.Fd()), mode), f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(u.path, path); err != nil {
		return err
	}
	// The file is in place whatever comes of this, and not every folder can be synced.
	if folder, err := openFolder(filepath.Dir(path)); err == nil {
		_, _ = folder.Sync(), folder.Close()
	}
	return nil
}

func (w *Workspace) write(ctx context.Context, path string, f wire.File, upload *Upload) (*wire.FileOutcome, error) {
	content := io.NewSectionReader(bytes.NewReader(f.Content), 0, int64(len(f.Content)))
	if f.Uploaded {
		if upload == nil {
			return nil, wire.Failf("upload_missing", "its content has not been uploaded")
		}
		staged, err := os.Open(upload.path)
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
		if err := archive.Unpack(ctx, content, path, f.MaxSize); err != nil {
			return nil, archiveError{err}
		}
		return describeFolder(path)
	case strings.HasSuffix(f.Path, "/"):
		return nil, syscall.EISDIR
	}
	done, err := w.takeTurn(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	if f.Append {
		if o, err := appendTo(ctx, path, content, f); !errors.Is(err, fs.ErrNotExist) {
			return o, err
		}
	}
	return w.replace(ctx, path, content, upload, f.Mode)
}

// replace atomically gives path the content, which staged already holds unless it is nil.
func (w *Workspace) replace(ctx context.Context, path string, content *io.SectionReader, staged *Upload, mode *uint32) (*wire.FileOutcome, error) {
	path, old, err := followLinks(path)
	if err != nil {
		return nil, err
	}
	o := &wire.FileOutcome{Size: content.Size(), Mode: 0o644}
	if old != nil {
		if !old.Mode().IsRegular() {
			return nil, notRegular(old)
		}
		o.Mode = modeBits(old)
	}
	if mode != nil {
		o.Mode = *mode & 0o7777
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	via := func(dir string) error {
		u, err := stage(ctx, dir, io.NewSectionReader(content, 0, content.Size()))
		if err != nil {
			return err
		}
		defer u.Discard()
		return u.install(path, o.Mode, old)
	}
	// Staging comes first, so that a runner's death leaves nothing among the user's files.
	if staged != nil {
		err = staged.install(path, o.Mode, old)
	} else {
		err = via(w.staging())
	}
	if errors.Is(err, syscall.EXDEV) || errors.Is(err, syscall.ENOSPC) {
		err = via(filepath.Dir(path))
	}
	return o, err
}

// followLinks returns the path that a write to path lands on, and what is there now, if anything.
func followLinks(path string) (string, fs.FileInfo, error) {
	// The policy must have judged the very same place.
	path = policy.RealPath(path, nil)
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return path, nil, nil
	case err == nil && info.Mode().Type() == fs.ModeSymlink:
		return "", nil, syscall.ELOOP
	}
	return path, info, err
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
	if err == nil && f.Mode != nil {
		err = syscall.Fchmod(int(file.Fd()), *f.Mode&0o7777)
	}
	if err == nil {
		err = file.Sync()
	}
	now, statErr := file.Stat()
	if err := errors.Join(err, statErr); err != nil {
		if statErr == nil && now.Size() == info.Size()+n {
			_ = file.Truncate(info.Size())
		}
		return nil, err
	}
	return describe(now), nil
}

func (w *Workspace) edit(ctx context.Context, path string, f wire.File) (*wire.FileOutcome, error) {
	done, err := w.takeTurn(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	file, info, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if limit := min(maxEdit, f.MaxSize); info.Size() > limit {
		return nil, tooLarge(limit)
	}
	text, old := make([]byte, info.Size()), []byte(f.Old)
	if _, err := io.ReadFull(file, text); err != nil {
		return nil, err
	}
	at := bytes.Index(text, old)
	switch {
	case at < 0:
		return nil, wire.Failf("no_match", "the old text is not in the file")
	case at != bytes.LastIndex(text, old):
		return nil, wire.Failf("many_matches", "the old text is in the file more than once; include more of what surrounds it")
	}
	if text = bytes.Replace(text, old, []byte(f.New), 1); int64(len(text)) > f.MaxSize {
		return nil, tooLarge(f.MaxSize)
	}
	return w.replace(ctx, path, io.NewSectionReader(bytes.NewReader(text), 0, int64(len(text))), nil, nil)
}
