package files

import (
	"hash/maphash"
	"path"
	"slices"
	"sync/atomic"

	"github.com/lullwake/lullwake/internal/wire"
)

// The bounds on the memory of all watches together. Past the second, a file that is replaced may be
// reported as made.
const (
	maxWatchedFolders = 32768
	maxWatchedNames   = 1 << 18
)

type watchTotals struct{ folders, names atomic.Int64 }

// knownTree is what a watch knows to be there, by paths that are relative to its root.
type knownTree struct {
	totals  *watchTotals
	folders map[string]*knownFolder
}

type knownFolder struct {
	// names has a hash of each. The value is its inode if it was found by looking and has not been
	// announced, and otherwise zero.
	names map[uint64]uint64
	// inner are the paths of the folders in it that are watched.
	inner []string
}

var nameSeed = maphash.MakeSeed()

func (t *knownTree) entry(name string) (*knownFolder, uint64) {
	return t.folders[path.Dir(name)], maphash.String(nameSeed, path.Base(name))
}

func (t *knownTree) open(folder string) error {
	if t.totals.folders.Add(1) > maxWatchedFolders {
		t.totals.folders.Add(-1)
		return wire.Failf("too_large", "a sandbox's watches may cover %d folders; watch a smaller part", maxWatchedFolders)
	}
	if folder == "." {
		t.folders = map[string]*knownFolder{}
	} else if parent := t.folders[path.Dir(folder)]; parent != nil {
		parent.inner = append(parent.inner, folder)
	}
	t.folders[folder] = &knownFolder{names: map[uint64]uint64{}}
	return nil
}

func (t *knownTree) lookUp(name string) (inode uint64, known bool) {
	if folder, key := t.entry(name); folder != nil {
		inode, known = folder.names[key]
	}
	return inode, known
}

func (t *knownTree) note(name string, inode uint64) {
	folder, key := t.entry(name)
	if _, known := t.lookUp(name); known {
		folder.names[key] = inode
	} else if folder != nil && t.totals.names.Load() < maxWatchedNames {
		t.totals.names.Add(1)
		folder.names[key] = inode
	}
}

// forget drops a name and all below it, and calls dropped with each folder that was watched.
func (t *knownTree) forget(name string, dropped func(folder string)) {
	if _, known := t.lookUp(name); known {
		folder, key := t.entry(name)
		delete(folder.names, key)
		t.totals.names.Add(-1)
	}
	t.forgetInside(name, dropped)
}

func (t *knownTree) forgetInside(name string, dropped func(folder string)) {
	folder := t.folders[name]
	if folder == nil {
		return
	}
	delete(t.folders, name)
	if parent := t.folders[path.Dir(name)]; parent != nil {
		parent.inner = slices.DeleteFunc(parent.inner, func(inner string) bool { return inner == name })
	}
	for _, inner := range folder.inner {
		t.forgetInside(inner, dropped)
	}
	t.totals.folders.Add(-1)
	t.totals.names.Add(-int64(len(folder.names)))
	dropped(name)
}
