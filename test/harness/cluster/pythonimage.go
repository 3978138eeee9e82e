package cluster

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lullwake/lullwake/test/release"
)

// LoadPythonImage gives the node [WorkloadImage] with the python3 of a conda environment's bin
// folder added, and returns its name.
func (Node) LoadPythonImage(ctx context.Context, bin string) (string, error) {
	python, err := filepath.EvalSymlinks(filepath.Join(bin, "python3"))
	if err != nil {
		return "", err
	}
	prefix := filepath.Dir(filepath.Dir(python))
	paths, linked := []string{python}, []string{python}
	err = filepath.WalkDir(filepath.Join(prefix, "lib", filepath.Base(python)), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if paths = append(paths, path); strings.HasSuffix(path, ".so") {
				linked = append(linked, path)
			}
		}
		return err
	})
	if err != nil {
		return "", err
	}
	// Some modules count on the search path of the program that loads them.
	libraries, err := output(command(ctx, []string{"LD_LIBRARY_PATH=" + filepath.Join(prefix, "lib")}, "ldd", linked...))
	if err != nil {
		return "", err
	}
	for _, path := range libraryPath.FindAllString(libraries, -1) {
		if !strings.HasSuffix(path, ":") {
			paths = append(paths, filepath.Clean(path))
		}
	}
	slices.Sort(paths)

	// The environment moves, since a sandbox may have a volume over the checkout's path.
	files := []release.File{{Name: "bin/python3", Link: "/opt/python/bin/" + filepath.Base(python)}}
	for _, path := range slices.Compact(paths) {
		content, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		files = append(files, release.File{Name: strings.Replace(path, prefix, "/opt/python", 1)[1:], Mode: 0o755, Content: content})
	}
	return loadWorkloadWith(ctx, files, "lullwake-python")
}
