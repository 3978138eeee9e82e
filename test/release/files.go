package release

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// File is a file, a folder (its name ends in a slash) or a symbolic link. Root owns it.
type File struct {
	Name    string
	Mode    int64
	Content []byte
	Link    string
}

// Layer makes a layer of an image. The same files give the same bytes.
func Layer(files ...File) (v1.Layer, error) {
	var packed bytes.Buffer
	if err := writeTarGz(&packed, time.Time{}, files); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(packed.Bytes())), nil
	}, tarball.WithMediaType(types.OCILayer))
}

// Tar packs files without compressing them.
func Tar(files ...File) ([]byte, error) {
	var archive bytes.Buffer
	err := writeTar(&archive, time.Time{}, files)
	return archive.Bytes(), err
}

func writeTarGz(to io.Writer, date time.Time, files []File) error {
	w := gzip.NewWriter(to)
	if err := writeTar(w, date, files); err != nil {
		return err
	}
	return w.Close()
}

func writeTar(to io.Writer, date time.Time, files []File) error {
	w := tar.NewWriter(to)
	for _, f := range files {
		header := &tar.Header{Name: f.Name, Mode: f.Mode, Size: int64(len(f.Content)), Linkname: f.Link, ModTime: date}
		if f.Link != "" {
			header.Typeflag = tar.TypeSymlink
		}
		if err := w.WriteHeader(header); err != nil {
			return err
		}
		if _, err := w.Write(f.Content); err != nil {
			return err
		}
	}
	return w.Close()
}

func writeFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}
