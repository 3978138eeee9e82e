package runner

import (
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/lullwake/lullwake/internal/checksum"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/services/runner/internal/cores"
	"github.com/lullwake/lullwake/services/runner/internal/files"
)

// uploadPatience is how long an upload is kept for its work.
const uploadPatience = 10 * time.Minute

func (a *attachment) Upload(ctx context.Context, key string, content io.Reader, _ int64, sum string) error {
	// Making way first spares the volume two copies.
	if err := a.setUpload(key, nil); err != nil {
		return err
	}
	if a.journal.Has(key) {
		_, err := io.Copy(io.Discard, content)
		return err
	}
	return a.stage(ctx, content, checksum.Like(sum), nil, func() (string, string, error) { return key, sum, nil })
}

func (a *attachment) Stage(ctx context.Context, content io.Reader, expected *wire.File, describe func() (key, sum string, err error)) error {
	return a.stage(ctx, content, checksum.XXH64(), expected, describe)
}

func (a *attachment) stage(ctx context.Context, content io.Reader, sum checksum.Sum, expected *wire.File, describe func() (key, sum string, err error)) error {
	// It is a file or the input of a command, and only its work will say which.
	if err := a.setup.Policy.CheckUpload(); err != nil && a.setup.Policy.Exec.Off {
		return denied(err)
	}
	if a.setup.Policy.Restricts() {
		expected = nil // An archive is judged before any of it is unpacked.
	}
	defer cores.UseAll()()
	u, err := a.files.Stage(ctx, io.TeeReader(content, sum), expected)
	if err != nil {
		return files.Explain(err, "cannot store the content")
	}
	key, described, err := describe()
	switch {
	case err != nil:
	case a.journal.Has(key):
		u.Discard()
		return nil
	case sum.Hex() != described:
		err = wire.Failf("checksum_mismatch", "cannot store the content: its checksum is %s, not %s", sum.Hex(), described)
	default:
		err = a.setUpload(key, u)
	}
	if err != nil {
		u.Discard()
		return err
	}
	time.AfterFunc(uploadPatience, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.uploads[key] == u {
			delete(a.uploads, key)
			u.Discard()
		}
	})
	return nil
}

// setUpload replaces key's upload, with nothing if u is nil.
func (a *attachment) setUpload(key string, u *files.Upload) error {
	return a.whileCurrent(func() error {
		if a.quiesced {
			return wire.ErrQuiesced
		}
		a.uploads[key].Discard()
		if delete(a.uploads, key); u != nil {
			a.uploads[key] = u
		}
		return nil
	})
}

func (a *attachment) Download(ctx context.Context, key string, w io.Writer) error {
	var d *files.Download
	err := a.whileCurrent(func() error {
		note := a.journal.Note(key)
		if len(note) == 0 {
			return wire.Failf("download_missing", "the work has nothing to download, or its outcome has been acknowledged")
		}
		if d = a.downloads[key]; d != nil {
			return nil
		}
		return json.Unmarshal(note, &d)
	})
	if err != nil {
		return err
	}
	defer cores.UseAll()()
	return d.Send(ctx, w)
}
