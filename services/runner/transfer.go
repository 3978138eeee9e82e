package runner

import (
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/services/runner/internal/cores"
	"github.com/lullwake/lullwake/services/runner/internal/files"
)

// uploadPatience is how long an upload is kept for its work.
const uploadPatience = 10 * time.Minute

func (a *attachment) Upload(ctx context.Context, key string, content io.Reader, _ int64, sha256hex string) error {
	// Making way first spares the volume two copies.
	if err := a.setUpload(key, nil); err != nil {
		return err
	}
	if a.journal.Has(key) {
		_, err := io.Copy(io.Discard, content)
		return err
	}
	return a.Stage(ctx, content, nil, func() (string, string, error) { return key, sha256hex, nil })
}

func (a *attachment) Stage(ctx context.Context, content io.Reader, expected *wire.File, describe func() (key, sha256hex string, err error)) error {
	// It is a file or the input of a command, and only its work will say which.
	if err := a.setup.Policy.CheckUpload(); err != nil && a.setup.Policy.Exec.Off {
		return denied(err)
	}
	if a.setup.Policy.Restricts() {
		expected = nil // An archive is judged before any of it is unpacked.
	}
	defer cores.UseAll()()
	u, sum, err := a.files.Stage(ctx, content, expected)
	if err != nil {
		return files.Explain(err, "cannot store the content")
	}
	key, described, err := describe()
	switch {
	case err != nil:
	case a.journal.Has(key):
		u.Discard()
		return nil
	case sum != described:
		err = wire.Failf("checksum_mismatch", "cannot store the content: its SHA-256 is %s, not %s", sum, described)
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
