package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/internal/wire"
)

// maxNames is more entries than fit in a listing, whatever their names.
var maxNames = wire.MaxListing/wire.Entry{}.Cost() + 1

// list goes level by level, so that a listing that is cut short shows the top of the tree and
// not the depths of its first folder.
func list(ctx context.Context, dir string, f wire.File) (*wire.FileOutcome, error) {
	o := &wire.FileOutcome{Entry: entryAt(dir)}
	room, known := wire.MaxListing, accounts{}
	if o.Entry != nil {
		room -= o.Entry.Cost()
	}
	for folders := []string{"."}; len(folders) > 0 && room >= 0; folders = folders[1:] {
		names, err := firstNames(ctx, path.Join(dir, folders[0]), f.After)
		if err != nil && (folders[0] == "." || ctx.Err() != nil) {
			return nil, err
		}
		o.Truncated = o.Truncated || leavesGap(err)
		for _, spelled := range names {
			name := filename.Bytes(spelled)
			e, err := known.entry(path.Join(dir, folders[0], name), path.Join(folders[0], name))
			if err != nil {
				o.Truncated = o.Truncated || leavesGap(err)
				continue
			}
			if room -= e.Cost(); room < 0 {
				o.Truncated = true
				break
			}
			o.Entries = append(o.Entries, e)
			if level := int64(strings.Count(e.Path, "/") + 1); f.Recursive && e.Type == "dir" && level != f.Depth {
				folders = append(folders, path.Join(folders[0], name))
			}
		}
	}
	slices.SortFunc(o.Entries, func(a, b wire.Entry) int { return strings.Compare(a.Path, b.Path) })
	return o, nil
}

// leavesGap reports whether err hides something that is there.
func leavesGap(err error) bool { return err != nil && !errors.Is(err, fs.ErrNotExist) }

// firstNames returns a folder's first maxNames names that are spelled after a given one, in that order and in bounded memory.
func firstNames(ctx context.Context, dir, after string) (names []string, err error) {
	folder, err := openFolder(dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	for ctx.Err() == nil {
		more, err := folder.Readdirnames(maxNames)
		if errors.Is(err, io.EOF) {
			return names, nil
		} else if err != nil {
			return nil, err
		}
		for _, name := range more {
			if name = filename.Spell(name); name > after {
				names = append(names, name)
			}
		}
		slices.Sort(names)
		names = names[:min(len(names), maxNames)]
	}
	return nil, ctx.Err()
}
