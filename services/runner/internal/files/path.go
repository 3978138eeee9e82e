package files

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/internal/policy"
)

// Resolve makes a working folder absolute, as cd would.
func (w *Workspace) Resolve(spelled string) string { return filepath.Clean(w.absolute(spelled)) }

func (w *Workspace) absolute(spelled string) string {
	path := filename.Bytes(spelled)
	if filepath.IsAbs(path) {
		return path
	}
	return w.dir + "/" + path
}

// locate returns the clean absolute path of what the kernel would find, for which a .. after a
// symlink goes up from the link's target. If there is no folder to go up from, it says so, and
// still returns a path for the policy to judge.
func (w *Workspace) locate(spelled string) (path string, err error) {
	path = "/"
	for name := range strings.SplitSeq(w.absolute(spelled), "/") {
		if name == ".." {
			err = cmp.Or(err, mustBeFolder(path))
			if _, notLink := os.Readlink(path); notLink == nil {
				path = policy.RealPath(path, nil)
			}
		}
		path = filepath.Join(path, name)
	}
	return path, err
}

func mustBeFolder(path string) error {
	_, err := os.Stat(path + "/.")
	return err
}

func lastName(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

// namesFolder reports whether a path is written so that only a folder can be meant.
func namesFolder(path string) bool {
	name := lastName(path)
	return name == "" || name == "." || name == ".."
}

const devNullMode = 0o666

func isDevNull(path string) bool {
	info, err := os.Stat(path)
	if err != nil || info.Mode()&os.ModeDevice == 0 {
		return false
	}
	null, err := os.Stat(os.DevNull)
	return err == nil && os.SameFile(info, null)
}
