package volume

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// walker is a place in a volume's folder. It gets into what its owner has shut.
type walker struct {
	Volume
	// above holds the top folder, whose name there is top.
	above folder
	top   string
	// path leads from the top folder to the name that is being dealt with.
	path   []string
	mounts [][]string
	loans  *os.File
}

func (v Volume) walk() (*walker, error) {
	_ = os.MkdirAll(v.State, mayChange) // A capture can do without, as on a full volume.
	parent, err := filepath.EvalSymlinks(filepath.Dir(v.Dir))
	if err != nil {
		return nil, err
	}
	w := &walker{Volume: v, top: filepath.Base(v.Dir)}
	points, err := mountPoints()
	if err != nil {
		return nil, err
	}
	for _, point := range points {
		if inside, is := strings.CutPrefix(point, filepath.Join(parent, w.top)+"/"); is {
			w.mounts = append(w.mounts, strings.Split(inside, "/"))
		}
	}
	w.above, err = openFolder(parent)
	return w, err
}

func (w *walker) close() {
	if w.above.close(); w.loans != nil {
		_, _ = w.loans.Close(), os.Remove(w.state(loansFile))
	}
}

// step calls visit with the path one name longer.
func (w *walker) step(name string, visit func() error) error {
	w.path = append(w.path, name)
	defer func() { w.path = w.path[:len(w.path)-1] }()
	return at(w.path, visit())
}

// atMount reports whether something is mounted at the path.
func (w *walker) atMount() bool {
	return slices.ContainsFunc(w.mounts, func(m []string) bool { return slices.Equal(m, w.path) })
}

// overMount reports whether something is mounted at the path, or below it.
func (w *walker) overMount() bool {
	return slices.ContainsFunc(w.mounts, func(m []string) bool { return slices.Equal(m[:min(len(m), len(w.path))], w.path) })
}

// within calls visit with the folder at the path, which is n and has that name in parent.
func (w *walker) within(parent folder, name string, n node, visit func(folder) error) error {
	return w.borrow(parent, name, n, mayList, func() error {
		f, err := parent.enter(name)
		if err != nil {
			return err
		}
		defer f.close()
		return visit(f)
	})
}

// read is [walker.within] for a file.
func (w *walker) read(parent folder, name string, n node, visit func(*os.File) error) error {
	return w.borrow(parent, name, n, mayRead, func() error {
		// Should a FIFO have taken its place, this does not wait.
		f, err := parent.open(name, unix.O_RDONLY|unix.O_NONBLOCK)
		if err != nil {
			return err
		}
		defer f.Close()
		return visit(f)
	})
}

// loansFile lists the modes that have been changed for the time of a visit.
const loansFile = "loans"

// borrow gives the owner the permissions that use needs, for that long.
func (w *walker) borrow(parent folder, name string, n node, needed uint32, use func() error) error {
	if n.Mode&needed == needed || !n.ours {
		return use()
	}
	// A full volume may not take the note, which matters only if this process is then killed.
	if w.loans == nil {
		w.loans, _ = os.OpenFile(w.state(loansFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_DSYNC, 0o600)
	}
	_, _ = fmt.Fprintf(w.loans, "%d %d %q\n", n.inode, n.Mode, strings.Join(append([]string{w.top}, w.path...), "/"))
	if err := parent.chmod(name, n.Mode|needed); err != nil {
		return err
	}
	err := use()
	return cmp.Or(err, parent.chmod(name, n.Mode))
}

// recallLoans goes from the inside out. What it cannot reach is in a folder that has been shut again.
func (v Volume) recallLoans() {
	notes, err := os.ReadFile(v.state(loansFile))
	if err != nil {
		return
	}
	defer os.Remove(v.state(loansFile))
	above, err := openFolder(filepath.Dir(v.Dir))
	if err != nil {
		return
	}
	defer above.close()
	for _, note := range slices.Backward(strings.Split(string(notes), "\n")) {
		var (
			lent node
			path string
		)
		if _, err := fmt.Sscanf(note, "%d %d %q", &lent.inode, &lent.Mode, &path); err == nil {
			recall(above, path, lent)
		}
	}
}

func recall(in folder, path string, lent node) {
	if name, rest, deeper := strings.Cut(path, "/"); deeper {
		if f, err := in.enter(name); err == nil {
			defer f.close()
			recall(f, rest, lent)
		}
	} else if n, err := in.stat(name); err == nil && n.inode == lent.inode {
		_ = in.chmod(name, lent.Mode)
	}
}
