package volume

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"strconv"

	"github.com/lullwake/lullwake/internal/snapshot"
)

// planner walks a tree beside the folder. It stages what differs, and changes nothing.
type planner struct {
	*walker
	*builder
	splitter
	// scout follows the builder's tree, to compare extents that the builder may yet need.
	scout  *cursor
	known  *cache
	staged *site
	buffer []byte
	// kept has the inodes that stay, of files with several names.
	kept map[uint64]bool

	out *json.Encoder
	// entered are the folders on the path that no step has needed yet.
	entered      []step
	steps, swaps int
}

// plan returns how many steps it has written.
func (v Volume) plan(c *crew, open func() *cursor, mapped map[uint64]bool) (steps int, err error) {
	p := &planner{builder: &builder{crew: c, tree: open()}, scout: open(), known: v.openCache(), kept: map[uint64]bool{}}
	defer p.known.close()
	p.known.forgetMapped(mapped)
	if p.walker, err = v.walk(); err != nil {
		return 0, c.finish(err)
	}
	defer p.walker.close()
	staged, stagedErr := makeFolder(v.staged(newFolder))
	defer staged.close()
	scratch, scratchErr := makeFolder(v.staged(scratchFolder))
	defer scratch.close()
	file, fileErr := os.Create(v.staged(planFile))
	out := bufio.NewWriter(file)
	p.staged, p.scratch, p.out = newSite(staged, nil, nil), scratch, json.NewEncoder(out)
	if err = cmp.Or(p.tree.Err(), stagedErr, scratchErr, fileErr, os.Mkdir(v.staged(oldFolder), mayChange)); err == nil {
		err = at(nil, p.visit(p.above, p.top, true))
	}
	return p.steps, cmp.Or(c.finish(cmp.Or(err, p.tree.Err())), out.Flush(), file.Close())
}

func (p *planner) write(s ...step) error {
	for _, s := range append(p.entered, s...) {
		if err := p.out.Encode(s); err != nil {
			return err
		}
		p.steps++
	}
	p.entered = p.entered[:0]
	return nil
}

// visit deals with a name that the folder has. If the tree has it too, that is its entry.
func (p *planner) visit(parent folder, name string, wanted bool) error {
	if err := p.ctx.Err(); err != nil || !wanted && p.atMount() {
		return err
	} else if p.atMount() {
		return errMounted
	}
	n, err := parent.stat(name)
	switch e := p.tree.entry; {
	case errors.Is(err, fs.ErrNotExist):
		return p.swap(name, nil, wanted)
	case err != nil:
		return err
	case wanted && n.Type == e.Type && n.Type == snapshot.Folder:
		return p.descend(parent, name, n)
	case wanted && n.Type == e.Type:
		if kept, err := p.keep(parent, name, n); kept || err != nil {
			return err
		}
	case p.overMount() && n.Type == snapshot.Folder:
		return errMounted
	}
	return p.swap(name, &n.traits, wanted)
}

func (p *planner) swap(name string, old *traits, wanted bool) error {
	if old == nil && !wanted {
		return nil
	}
	p.swaps++
	s := step{Op: opSwap, Name: []byte(name), Staged: strconv.Itoa(p.swaps), Old: old}
	if wanted {
		s.New = new(traitsOf(p.tree.entry))
		if err := p.build(p.staged, s.Staged, true); err != nil {
			return err
		}
	}
	return p.write(s)
}

func (p *planner) descend(parent folder, name string, n node) error {
	e, s := p.tree.entry, step{Op: opEnter, Name: []byte(name)}
	if n.ours {
		s.Old, s.New = &n.traits, new(traitsOf(e))
	}
	p.entered = append(p.entered, s)
	if err := p.within(parent, name, n, func(f folder) error { return p.merge(f, e) }); err != nil {
		return err
	}
	if len(p.entered) > 0 && (!n.ours || *s.Old == *s.New) {
		p.entered = p.entered[:len(p.entered)-1]
		return nil
	}
	return p.write(step{Op: opLeave})
}

// merge goes through the names in f and those in the tree's entry e, which are in the same order.
func (p *planner) merge(f folder, e snapshot.Entry) error {
	names, err := f.names()
	for p.tree.next(); err == nil && (len(names) > 0 || p.tree.inside(e)) && p.tree.Err() == nil; {
		name, wanted := p.tree.entry.Name, p.tree.inside(e)
		if len(names) == 0 || wanted && name < names[0] {
			err = p.swap(name, nil, true)
			continue
		}
		name, wanted, names = names[0], wanted && name == names[0], names[1:]
		err = p.step(name, func() error { return p.visit(f, name, wanted) })
	}
	return cmp.Or(err, p.tree.Err())
}

// keep moves past the tree's entry if n, which is of its type, will do for it.
func (p *planner) keep(parent folder, name string, n node) (kept bool, err error) {
	e := p.tree.entry
	first, err := node{}, fs.ErrNotExist
	if e.Inode != 0 {
		first, err = p.scratch.stat(linkName(e))
	}
	if err == nil {
		kept = first.inode == n.inode
	} else if errors.Is(err, fs.ErrNotExist) {
		kept, err = p.keepFirst(parent, name, n)
	}
	if kept && err == nil {
		p.skip()
		p.meter.add(snapshot.Progress{Files: 1})
		p.tree.next()
	}
	return kept, err
}

// keepFirst is keep for a file's first name.
func (p *planner) keepFirst(parent folder, name string, n node) (bool, error) {
	e, wanted := p.tree.entry, traitsOf(p.tree.entry)
	if n.size != e.Size || n.links > 1 && (e.Inode == 0 || p.kept[n.inode]) || !n.ours && (n.traits != wanted || e.Inode != 0) {
		return false, nil
	}
	if !p.hasContent(parent, name, n) {
		return false, nil
	}
	if e.Inode != 0 {
		p.kept[n.inode] = true
		if err := parent.link(name, p.scratch, linkName(e)); err != nil {
			return false, err
		}
	}
	if n.traits == wanted {
		return true, nil
	}
	return true, p.write(step{Op: opTouch, Name: []byte(name), Old: &n.traits, New: &wanted})
}

var errDiffers = errors.New("it differs")

// hasContent reports whether n is known to hold what the tree's entry does. What cannot be read is replaced.
func (p *planner) hasContent(parent folder, name string, n node) bool {
	if n.Type == snapshot.Symlink {
		target, err := parent.target(name)
		return err == nil && target == p.tree.entry.Target
	} else if n.size == 0 {
		return true
	}
	for p.scout.ok && p.scout.number() < p.tree.number() {
		p.scout.next()
	}
	compare := func(x snapshot.Extent) error {
		if wanted, _ := p.scout.Extent(); x != wanted {
			return errDiffers
		}
		return p.ctx.Err()
	}
	if cached := p.known.find(p.path, n); cached != nil {
		for x := range cached.extents {
			if compare(x) != nil {
				return false
			}
		}
	} else if p.read(parent, name, n, func(f *os.File) error {
		return p.split(f, n.size, p.room, func(offset int64, content []byte) error {
			return compare(snapshot.Extent{Offset: offset, Size: len(content), Chunk: snapshot.Sum(content)})
		})
	}) != nil {
		return false
	}
	_, more := p.scout.Extent()
	return !more && p.scout.Err() == nil
}

func (p *planner) room(int) ([]byte, error) {
	if p.buffer == nil {
		p.buffer = make([]byte, snapshot.MaxChunk)
	}
	return p.buffer, nil
}
