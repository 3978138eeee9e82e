package files

import (
	"errors"
	"io/fs"
	"strconv"
	"syscall"

	"github.com/lullwake/lullwake/internal/archive"
	"github.com/lullwake/lullwake/internal/wire"
)

const volumeFull = "the volume is full; remove some files and try again"

// causes gives errors their stable reasons. One with no text speaks for itself.
var causes = []struct {
	err          error
	reason, text string
}{
	{archive.ErrTooLarge, "too_large", ""},
	{archive.ErrInvalid, "invalid_archive", ""},
	{syscall.ENOENT, "not_found", "no such file or folder"},
	{syscall.EISDIR, "is_directory", "it is a folder"},
	{syscall.ENOTDIR, "not_directory", "a file is where a folder should be"},
	{syscall.ENOTEMPTY, "not_empty", "the folder is not empty"},
	{syscall.EEXIST, "already_exists", "something else is in the way"},
	{fs.ErrPermission, "permission_denied", "permission denied"},
	{syscall.EROFS, "permission_denied", "the file system is read-only"},
	{syscall.ENOSPC, "disk_full", volumeFull},
	{syscall.EDQUOT, "disk_full", volumeFull},
	{syscall.EFBIG, "too_large", "the file system does not allow a file that large"},
	{syscall.ELOOP, "invalid_path", "too many levels of symbolic links"},
	{syscall.ENAMETOOLONG, "invalid_path", "the name is too long"},
	{syscall.EINVAL, "invalid_path", "the file system does not accept it"},
}

// Explain gives err a stable reason, and a message that starts with what could not be done.
func Explain(err error, what string) *wire.Failure {
	if f, ok := errors.AsType[*wire.Failure](err); ok {
		return wire.Failf(f.Reason, "%s: %s", what, f.Message)
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok && e.Op == "write" && errors.Is(e, syscall.EINVAL) {
		return wire.Failf("io_error", "%s: the file does not accept that content", what)
	}
	for _, c := range causes {
		if !errors.Is(err, c.err) {
			continue
		}
		if _, inArchive := errors.AsType[archiveError](err); c.text == "" || inArchive && c.reason != "disk_full" {
			return wire.Failf(c.reason, "%s: %v", what, err)
		}
		return wire.Failf(c.reason, "%s: %s", what, c.text)
	}
	return wire.Failf("io_error", "%s: %v", what, err)
}

// archiveError is an error whose text is worth keeping, because it names the entry at fault.
type archiveError struct{ error }

func (e archiveError) Unwrap() error { return e.error }

// Quote names a path in a message.
func Quote(path string) string {
	if path == "" {
		return "the workspace"
	}
	return strconv.Quote(path)
}

func notRegular(info fs.FileInfo) error {
	if info.IsDir() {
		return syscall.EISDIR
	}
	return wire.Failf("not_regular", "it is a FIFO, socket or device, not a regular file")
}

func tooLarge(limit int64) error {
	return wire.Failf("too_large", "it is larger than the limit of %d bytes", limit)
}
