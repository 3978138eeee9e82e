package files

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"syscall"

	"github.com/lullwake/lullwake/internal/archive"
	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/internal/wire"
)

// Download is content too large for an outcome. It is read from the user's files when it is
// fetched, so it takes no room. Its JSON form lets a later runner serve it.
type Download struct {
	// Path is spelled, since JSON holds only UTF-8.
	Path    string `json:"path"`
	Archive bool   `json:"archive,omitempty"`
	Offset  int64  `json:"offset,omitempty"`
	// Length is exact for a file, and a limit for an archive.
	Length int64 `json:"length"`
	// Size and Modified, in nanoseconds, are those of the file when it was read.
	Size     int64 `json:"size,omitempty"`
	Modified int64 `json:"modified,omitempty"`

	// file stays open, so that it can still be fetched once it is replaced or removed.
	file *os.File
}

var errChanged = wire.Failf("changed", "it changed while it was being read")

func read(ctx context.Context, path string, f wire.File) (*wire.FileOutcome, *Download, error) {
	if f.Archive {
		return readFolder(ctx, path, f.MaxSize)
	}
	if isDevNull(path) {
		return &wire.FileOutcome{Mode: devNullMode}, nil, nil
	}
	file, info, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return nil, nil, err
	}
	o := &wire.FileOutcome{Size: info.Size(), Mode: modeBits(info), Modified: modified(info)}
	wanted := math.MaxInt64 - f.Offset
	if f.Length != nil {
		wanted = min(wanted, *f.Length)
	}
	length := min(wanted, info.Size()-f.Offset)
	if length > wire.MaxInline && length <= f.MaxSize {
		o.Download = true
		return o, &Download{Path: filename.Spell(path), Offset: f.Offset, Length: length, Size: info.Size(), Modified: info.ModTime().UnixNano(), file: file}, nil
	}
	defer file.Close()
	if length > f.MaxSize {
		return nil, nil, tooLarge(f.MaxSize)
	}
	// Files in /proc claim to be empty.
	limit := min(wire.MaxInline, f.MaxSize)
	if length <= 0 {
		length = min(wanted, limit+1)
	}
	if o.Content, err = io.ReadAll(io.NewSectionReader(file, f.Offset, length)); err != nil {
		return nil, nil, err
	}
	if int64(len(o.Content)) > limit {
		return nil, nil, wire.Failf("too_large", "its size is not known; read it in ranges of at most %d bytes", limit)
	}
	// What was read shows the size better than what the file claimed.
	if n := int64(len(o.Content)); n > 0 && (n < length || f.Offset+n > o.Size) {
		o.Size = f.Offset + n
	}
	return o, nil, nil
}

func readFolder(ctx context.Context, path string, limit int64) (*wire.FileOutcome, *Download, error) {
	o, err := describeFolder(path)
	if err != nil {
		return nil, nil, err
	}
	var content bytes.Buffer
	err = pack(ctx, &content, path, min(wire.MaxInline, limit))
	switch failure, ok := errors.AsType[*wire.Failure](err); {
	case err == nil:
		o.Content, o.Size = content.Bytes(), int64(content.Len())
		return o, nil, nil
	case ok && failure.Reason == "too_large" && limit > wire.MaxInline:
		o.Download = true
		return o, &Download{Path: filename.Spell(path), Archive: true, Length: limit}, nil
	default:
		return nil, nil, err
	}
}

func describeFolder(path string) (*wire.FileOutcome, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, syscall.ENOTDIR
	}
	return &wire.FileOutcome{Mode: modeBits(info)}, nil
}

func pack(ctx context.Context, w io.Writer, path string, limit int64) error {
	if err := archive.Pack(ctx, &cappedWriter{w: w, limit: limit}, path); err != nil {
		return archiveError{err}
	}
	return nil
}

type cappedWriter struct {
	w              io.Writer
	written, limit int64
}

func (c *cappedWriter) Write(b []byte) (int, error) {
	if c.written += int64(len(b)); c.written > c.limit {
		return 0, tooLarge(c.limit)
	}
	return c.w.Write(b)
}

// Send writes the content to w. It may be called again, and concurrently.
func (d *Download) Send(ctx context.Context, w io.Writer) error {
	if err := d.send(ctx, w); err != nil {
		return Explain(err, "cannot read "+Quote(d.Path))
	}
	return nil
}

func (d *Download) send(ctx context.Context, w io.Writer) error {
	if d.Archive {
		return pack(ctx, w, filename.Bytes(d.Path), d.Length)
	}
	file := d.file
	if file == nil {
		reopened, info, err := openRegular(filename.Bytes(d.Path), os.O_RDONLY)
		if err != nil {
			return err
		}
		defer reopened.Close()
		if file = reopened; !d.untouched(info) {
			return errChanged
		}
	}
	n, err := copyAll(ctx, w, io.NewSectionReader(file, d.Offset, d.Length))
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	// A file that has grown is taken for a log, whose earlier part stands.
	if n < d.Length || info.Size() <= d.Size && !d.untouched(info) {
		return errChanged
	}
	return nil
}

func (d *Download) untouched(info fs.FileInfo) bool {
	return info.Size() == d.Size && info.ModTime().UnixNano() == d.Modified
}

// Close lets go of the file. A nil Download has none.
func (d *Download) Close() {
	if d != nil && d.file != nil {
		_ = d.file.Close()
	}
}
