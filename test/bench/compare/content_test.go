//go:build linux && cluster

package compare

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func randomFile(size int64) func(path string) error {
	return func(path string) error {
		return intoFile(path, func(file io.Writer) error {
			_, err := io.CopyN(file, rand.NewChaCha8([32]byte{}), size)
			return err
		})
	}
}

// logFile is a web server's log, whose ids and numbers do not repeat.
func logFile(size int64) func(path string) error {
	return func(path string) error {
		random, at := rand.New(rand.NewPCG(1, 1)), time.Unix(1_700_000_000, 0).UTC()
		routes := []string{"GET /api/orders", "POST /api/orders", "GET /api/users", "PUT /api/carts", "DELETE /api/sessions"}
		var text bytes.Buffer
		for int64(text.Len()) < size {
			at = at.Add(time.Duration(random.IntN(5e6)))
			fmt.Fprintf(&text, "%s INFO request=%016x \"%s/%d\" status=200 bytes=%d took=%.2fms\n",
				at.Format(time.RFC3339Nano), random.Uint64(), routes[random.IntN(len(routes))], random.IntN(1e6), random.IntN(1e5), 20*random.ExpFloat64())
		}
		return os.WriteFile(path, append(text.Bytes()[:size-1], '\n'), 0o644)
	}
}

// sourceTree is the first files of Go's own source.
func sourceTree(files int) func(path string) error {
	return func(path string) error {
		root, err := exec.Command("go", "env", "GOROOT").Output()
		if err != nil {
			return err
		}
		source, left := os.DirFS(filepath.Join(strings.TrimSpace(string(root)), "src")), files
		err = fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case left == 0:
				return fs.SkipAll
			case entry.IsDir():
				return os.Mkdir(filepath.Join(path, name), 0o755)
			}
			left--
			content, err := fs.ReadFile(source, name)
			return errors.Join(err, os.WriteFile(filepath.Join(path, name), content, 0o644))
		})
		if err == nil && left > 0 {
			err = fmt.Errorf("Go's source has only %d of %d files", files-left, files)
		}
		return err
	}
}

// mixedTree is two copies of a source tree, with a line that makes each file unique, and then random
// files and logs in equal parts.
func mixedTree(files int, size int64) func(path string) error {
	return func(path string) error {
		large := 2 * max(1, files/800)
		half := (files - large) / 2
		if err := errors.Join(os.Mkdir(path, 0o755), sourceTree(half)(filepath.Join(path, "a")), sourceTree(files-large-half)(filepath.Join(path, "b"))); err != nil {
			return err
		}
		left := size
		if err := filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := os.ReadFile(name)
			content = append(fmt.Appendln(nil, "//", strings.TrimPrefix(name, path)), content...)
			left -= int64(len(content))
			return errors.Join(err, os.WriteFile(name, content, 0o644))
		}); err != nil {
			return err
		}
		if left < int64(large) {
			return fmt.Errorf("the source alone has more than %d bytes", size)
		}
		for kind, content := range map[string]func(int64) func(string) error{"random": randomFile, "log": logFile} {
			whole := filepath.Join(path, kind)
			if err := content(left / 2)(whole); err != nil {
				return err
			}
			if err := errors.Join(exec.Command("split", "-n", fmt.Sprint(large/2), whole, whole+"-").Run(), os.Remove(whole)); err != nil {
				return err
			}
		}
		return nil
	}
}

// digest covers the names and content of a file, or of all that is in a folder.
func digest(b *testing.B, root string) (sum string, size int64) {
	hash := sha256.New()
	require.NoError(b, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		n, err := io.Copy(hash, file)
		fmt.Fprintln(hash, strings.TrimPrefix(path, root), n)
		size += n
		return err
	}))
	return fmt.Sprintf("%x", hash.Sum(nil)), size
}
