package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// maxWatches is low because each takes an inotify instance, of which a node's users have few.
	maxWatches = 16
	// policyLife is how long a reading of the policy, which follows symlinks, is used.
	policyLife = 10 * time.Millisecond
)

// ownTemp matches the names under which Lullwake prepares what it then renames into place.
var ownTemp = regexp.MustCompile(`^` + regexp.QuoteMeta(tempPrefix) + `([0-9]+|[A-Z2-7]{26})$`)

// Watch follows the changes to a file, or in a folder.
type Watch struct {
	Backlog
	workspace *Workspace
	notifier  *fsnotify.Watcher
	// root is the folder that is watched, and only the one name in it that matters, if there is one.
	root      policy.Place
	only      string
	recursive bool
	// private is the runner's folder, where each change that is reported would cause another.
	private string
	known   knownTree

	policy   func() policy.Policy
	reads    *policy.Paths
	readAt   time.Time
	previous fsnotify.Event
}

// Watch returns once changes are being noted. The caller must [Watch.Follow] it, and close it.
func (w *Workspace) Watch(ctx context.Context, f wire.File, current func() policy.Policy) (*Watch, error) {
	name, err := w.locate(f.Path)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	watch := &Watch{
		workspace: w, root: followed(name, nil), recursive: f.Recursive, private: policy.RealPath(w.private, nil),
		known: knownTree{totals: &w.watched}, policy: current,
	}
	if watch.arrived = make(chan struct{}, 1); !info.IsDir() {
		if namesFolder(f.Path) {
			return nil, syscall.ENOTDIR
		}
		// A watch on the file itself would be lost when that is replaced.
		folder, only := path.Split(watch.root.Real)
		watch.root, watch.only, watch.recursive = followed(path.Clean(folder), nil), only, false
	}
	if w.watches.Add(1) > maxWatches {
		w.watches.Add(-1)
		return nil, wire.Failf("busy", "the sandbox has %d watches, which is the limit; cancel one", maxWatches)
	}
	if watch.notifier, err = fsnotify.NewWatcher(); err != nil {
		w.watches.Add(-1)
		return nil, exhausted(err)
	}
	if err := watch.add(ctx, ".", false); err != nil {
		watch.Close()
		return nil, err
	}
	return watch, nil
}

func exhausted(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EMFILE) {
		return wire.Failf("busy", "the machine allows no more watches; watch fewer folders, or raise its fs.inotify limits")
	}
	return err
}

// Close gives back what the watch holds.
func (w *Watch) Close() {
	_ = w.notifier.Close()
	w.known.forget(".", func(string) {})
	w.workspace.watches.Add(-1)
}

// Follow fills the backlog until ctx ends, or it returns why the watch cannot go on.
func (w *Watch) Follow(ctx context.Context) (err error) {
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case e := <-w.notifier.Events:
			err = w.take(ctx, e)
		case <-w.notifier.Errors:
			// Folders may have come and gone unseen.
			w.known.forget(".", w.unwatch)
			err = w.add(ctx, ".", false)
			w.miss()
		}
	}
	if ctx.Err() != nil {
		w.miss()
		return nil
	}
	return err
}

func (w *Watch) take(ctx context.Context, e fsnotify.Event) error {
	name, err := filepath.Rel(w.root.Real, e.Name)
	gone := e.Has(fsnotify.Remove) || e.Has(fsnotify.Rename)
	// A folder that is moved is reported by its parent, and then by itself.
	repeated := gone && e == w.previous
	switch w.previous = e; {
	case err != nil || repeated:
	case name == "." && gone:
		return wire.Failf("not_found", "the folder has been removed or moved")
	case name == "." || !w.shows(name):
	case gone:
		w.known.forget(name, w.unwatch)
		if e.Has(fsnotify.Remove) {
			w.report(events.ChangeRemove, name)
		} else {
			w.report(events.ChangeRename, name)
		}
	case e.Has(fsnotify.Create):
		return w.appeared(ctx, name, false)
	case e.Has(fsnotify.Write):
		w.report(events.ChangeWrite, name)
	case e.Has(fsnotify.Chmod):
		w.report(events.ChangeChmod, name)
	}
	return nil
}

// appeared takes a name that the system has announced, or that was found in a new folder. One that
// is made just as its folder is looked into is both.
func (w *Watch) appeared(ctx context.Context, name string, found bool) error {
	info, err := os.Lstat(w.root.Join(name).Real)
	var inode uint64
	if err == nil {
		inode = statOf(info).Ino
	}
	foundAs, known := w.known.lookUp(name)
	if w.known.note(name, 0); found {
		w.known.note(name, inode)
	}
	switch isFolder := err == nil && info.IsDir(); {
	case foundAs != 0 && (foundAs == inode || err != nil):
	case known && !isFolder:
		// Another file has been renamed over it, which is how one is written atomically.
		w.report(events.ChangeWrite, name)
	case isFolder && w.recursive:
		w.report(events.ChangeCreate, name)
		w.known.forgetInside(name, w.unwatch)
		return w.addInner(ctx, name, true)
	default:
		w.report(events.ChangeCreate, name)
	}
	return nil
}

// add watches a folder and then reads it, so that nothing falls between the two.
func (w *Watch) add(ctx context.Context, folder string, isNew bool) error {
	at := w.root.Join(folder).Real
	if err := w.known.open(folder); err != nil {
		return err
	}
	if err := w.notifier.Add(at); err != nil {
		return exhausted(err)
	}
	return eachEntry(ctx, at, func(entry fs.DirEntry) error {
		switch name := path.Join(folder, entry.Name()); {
		case !w.shows(name):
		case isNew:
			return w.appeared(ctx, name, true)
		case entry.IsDir() && w.recursive:
			w.known.note(name, 0)
			return w.addInner(ctx, name, false)
		default:
			w.known.note(name, 0)
		}
		return nil
	})
}

// addInner goes on without a folder that cannot be watched, unless a limit is the reason.
func (w *Watch) addInner(ctx context.Context, folder string, isNew bool) error {
	err := w.add(ctx, folder, isNew)
	if _, limit := errors.AsType[*wire.Failure](err); err == nil || limit || ctx.Err() != nil {
		return err
	}
	if w.known.forgetInside(folder, w.unwatch); leavesGap(err) && !errors.Is(err, syscall.ENOTDIR) {
		w.miss()
	}
	return nil
}

func (w *Watch) unwatch(folder string) {
	_ = w.notifier.Remove(w.root.Join(folder).Real) // The system forgets one that is deleted.
}

func (w *Watch) shows(name string) bool {
	at := w.root.Join(name)
	if w.only != "" && name != w.only || ownTemp.MatchString(path.Base(name)) || strings.HasPrefix(at.Real+"/", w.private+"/") {
		return false
	}
	if time.Since(w.readAt) > policyLife {
		w.reads, w.readAt = w.policy().Reads(w.workspace.dir), time.Now()
	}
	return w.reads.Check(at) == nil
}

func (w *Watch) report(kind events.ChangeKind, name string) {
	w.put(events.FileChange{Kind: kind, Path: filename.Spell(name)})
}

// Describe gives a change that has been taken the entry of what is now at its path, if anything is.
func (w *Watch) Describe(change *events.FileChange) {
	if change.Path == "" || change.Kind == events.ChangeRemove || change.Kind == events.ChangeRename {
		return
	}
	at := w.root.Join(filename.Bytes(change.Path))
	if e, err := (accounts{}).entry(at.Real, at.Named); err == nil {
		change.Entry = new(e.Public())
	}
}
