package wire

import (
	"fmt"
	"path"
	"slices"

	"github.com/lullwake/lullwake/pkg/events"
)

// maxChangePath leaves room for the longest path to be spelled byte by byte.
const maxChangePath = 32 << 10

// ChangeCost is what a change counts for against the cap on output: about the size of its event.
func ChangeCost(c events.FileChange) int64 {
	const envelope = 512
	if c.Entry != nil {
		return envelope + int64(len(c.Path)+entryIn(c).Cost())
	}
	return envelope + int64(len(c.Path))
}

func entryIn(c events.FileChange) Entry {
	e := c.Entry
	return Entry{e.Path, e.Type, e.Size, uint32(e.Mode), e.Modified, e.Target, e.Owner, e.Group, e.Attributes}
}

func validateChange(c *events.FileChange) error {
	ofPaths := []events.ChangeKind{events.ChangeCreate, events.ChangeWrite, events.ChangeRemove, events.ChangeRename, events.ChangeChmod}
	switch {
	case c.Index < 0 || len(c.Path) > maxChangePath:
	case c.Entry != nil && (c.Entry.Name != path.Base(c.Entry.Path) || ChangeCost(*c) > MaxListing/2 || entryIn(*c).validateAbsolute() != nil):
	case c.Path == "" && (c.Kind == events.ChangeReady || c.Kind == events.ChangeMissed):
		return nil
	case slices.Contains(ofPaths, c.Kind) && isInside(c.Path):
		return nil
	}
	return fmt.Errorf("the change %d of kind %.40q to %.80q", c.Index, c.Kind, c.Path)
}
