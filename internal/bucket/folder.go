package bucket

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/lullwake/lullwake/internal/disk"
)

// Unfinished ends the key of a file that is being written. A crash leaves it for its reader to delete.
const Unfinished = ".unfinished"

type folder string

// FolderURL is the URL of a folder with an absolute path.
func FolderURL(dir string) string { return (&url.URL{Scheme: "file", Path: dir}).String() }

func openFolder(u *url.URL, options url.Values) (Bucket, error) {
	if u.Host != "" || !filepath.IsAbs(u.Path) {
		return nil, errors.New("a folder's URL has three slashes and an absolute path, as in file:///var/snapshots")
	}
	if len(options) > 0 {
		return nil, errors.New("a folder's URL has no option but timeout")
	}
	return folder(filepath.Clean(u.Path)), nil
}

func (f folder) String() string { return FolderURL(string(f)) }

func (f folder) file(key string) string { return filepath.Join(string(f), path.Clean("/"+key)) }

func (f folder) Put(ctx context.Context, key string, data []byte) error {
	name := f.file(key)
	file, err := createBeside(name)
	if err != nil {
		return err
	}
	if _, err = disk.Fill(ctx, file, bytes.NewReader(data)); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), name)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return err
	}
	// Another writer may have made a folder on the way, and not have synced it yet.
	for err == nil && name != string(f) {
		name = filepath.Dir(name)
		err = syncFolder(name)
	}
	return err
}

func createBeside(name string) (file *os.File, err error) {
	// Delete removes a folder that it has emptied.
	for range 10 {
		if err = os.MkdirAll(filepath.Dir(name), 0o700); err == nil {
			file, err = os.CreateTemp(filepath.Dir(name), filepath.Base(name)+".*"+Unfinished)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return file, err
}

func syncFolder(name string) error {
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

func (f folder) Get(_ context.Context, key string, offset, length int64) ([]byte, error) {
	file, err := os.Open(f.file(key))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, max(0, min(length, info.Size()-offset)))
	_, err = io.ReadFull(io.NewSectionReader(file, offset, length), data)
	return data, err
}

func (f folder) Delete(_ context.Context, key string) error {
	name := f.file(key)
	dir := filepath.Dir(name)
	err := os.Remove(name)
	if err == nil {
		// A manifest that came back after a crash would cite packs that had gone since.
		err = syncFolder(dir)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if dir != string(f) {
		_ = os.Remove(dir) // It goes only if it is empty.
	}
	return nil
}

func (f folder) List(_ context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		start := path.Dir(prefix)
		err := fs.WalkDir(os.DirFS(string(f)), start, func(key string, entry fs.DirEntry, err error) error {
			var info fs.FileInfo
			switch {
			case err != nil || key == start:
			case entry.IsDir() && (!strings.HasPrefix(key, prefix) || key == "lost+found"):
				return fs.SkipDir
			case entry.Type().IsRegular() && strings.HasPrefix(key, prefix):
				if info, err = entry.Info(); err == nil && !yield(Object{key, info.Size(), info.ModTime()}, nil) {
					return fs.SkipAll
				}
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		})
		if err != nil {
			yield(Object{}, err)
		}
	}
}
