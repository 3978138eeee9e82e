package volume

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// ErrPartial means that a restore could be neither finished nor undone, as on a disk that is failing.
var ErrPartial = errors.New("the files are only partly restored")

var (
	errChanged = errors.New("it changed while it was read")
	errIntent  = errors.New("the stage has files of a restore that did not finish")
	errMounted = errors.New("another volume is mounted there")
)

// EntryError is a failure at one name.
type EntryError struct {
	// Path is from the top folder, and may be any bytes.
	Path string
	Err  error
}

func (e *EntryError) Error() string { return fmt.Sprintf("%.300q: %v", e.Path, e.Err) }
func (e *EntryError) Unwrap() error { return e.Err }

// at says which entry err is about, unless it has been said.
func at(path []string, err error) error {
	if _, said := errors.AsType[*EntryError](err); err == nil || said {
		return err
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	return &EntryError{Path: cmp.Or(strings.Join(path, "/"), "."), Err: err}
}
