package volume

import "github.com/lullwake/lullwake/internal/snapshot"

// cursor is at one entry of a tree, for as long as ok is set. After that, see Err.
type cursor struct {
	*snapshot.Decoder
	entry snapshot.Entry
	ok    bool
}

func newCursor(d *snapshot.Decoder) *cursor {
	t := &cursor{Decoder: d}
	t.next()
	return t
}

func (t *cursor) next() { t.entry, t.ok = t.Next() }

// number counts the entries, from 1.
func (t *cursor) number() int { return int(t.Summary().Entries) }

// inside reports whether the entry is in folder, which is an earlier one that has not been left.
func (t *cursor) inside(folder snapshot.Entry) bool { return t.ok && t.entry.Depth > folder.Depth }

// extents yields those of the entry that have not been read.
func (t *cursor) extents(yield func(snapshot.Extent) bool) {
	for x, ok := t.Extent(); ok && yield(x); x, ok = t.Extent() {
	}
}
