package release

import (
	"io/fs"
	"os"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
)

// WriteLayout writes an image index as a tar file of an OCI layout, which loads under the given tag.
func WriteLayout(path string, tag name.Tag, index v1.ImageIndex) error {
	dir, err := os.MkdirTemp("", "lullwake-image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	folder, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	err = folder.AppendIndex(index, layout.WithAnnotations(map[string]string{
		"io.containerd.image.name":          tag.Name(),
		"org.opencontainers.image.ref.name": tag.Name(),
	}))
	if err != nil {
		return err
	}
	files, err := readTree(os.DirFS(dir))
	if err != nil {
		return err
	}
	archive, err := Tar(files...)
	if err != nil {
		return err
	}
	return writeFile(path, archive)
}

// readTree returns the files in order of name, without the modes that this machine gave them.
func readTree(tree fs.FS) (files []File, err error) {
	err = fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == ".":
			return err
		case entry.IsDir():
			files = append(files, File{Name: path + "/", Mode: 0o755})
			return nil
		}
		content, err := fs.ReadFile(tree, path)
		files = append(files, File{Name: path, Mode: 0o644, Content: content})
		return err
	})
	return files, err
}
