package catalog

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/textfile"
)

// followInterval is how often the file is read. Reading, unlike a watch on the file, also sees a
// ConfigMap's swapped symlink, an editor's rename and a network mount.
const followInterval = 500 * time.Millisecond

// The messages that Follow logs.
const (
	ReloadedMessage = "reloaded the profile file"
	RefusedMessage  = "refused the profile file; the last good one stays in force"
)

// file is a catalog's source.
type file struct {
	path string
	base Profile
	// judged is what was last loaded or refused, and seen what was last read.
	judged, seen reading
}

// reading is a file's content, or why it could not be read.
type reading struct {
	data []byte
	err  error
}

func (r reading) same(other reading) bool {
	return bytes.Equal(r.data, other.data) && fmt.Sprint(r.err) == fmt.Sprint(other.err)
}

func (f *file) read() (r reading) {
	r.data, r.err = textfile.Read(f.path)
	return r
}

func (f *file) parse(r reading) (*content, error) {
	if r.err != nil {
		return nil, fmt.Errorf("read the profile file: %w", r.err)
	}
	if len(bytes.TrimSpace(r.data)) == 0 {
		// More likely a failed write than a wish to drop every tenant.
		return nil, fmt.Errorf("%s is empty; write {} in it for the defaults", f.path)
	}
	parsed, err := parseContent(r.data, f.base)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	return parsed, nil
}

// Load reads the file at path, or no file for the empty path.
// Profiles take the settings that they leave out from base.
func Load(path string, base Profile) (*Catalog, error) {
	if path == "" {
		return Parse(nil, base)
	}
	f := &file{path: path, base: base}
	f.judged = f.read()
	parsed, err := f.parse(f.judged)
	if err != nil {
		return nil, err
	}
	catalog := &Catalog{file: f}
	catalog.current.Store(parsed)
	return catalog, nil
}

// Follow reloads the catalog whenever its file changes, until ctx ends. Call it once.
func (c *Catalog) Follow(ctx context.Context) {
	if c.file == nil {
		return
	}
	for range await.Ticks(ctx, followInterval) {
		if changed, err := c.reload(); err != nil {
			zerolog.Ctx(ctx).Error().Err(err).Msg(RefusedMessage)
		} else if changed {
			zerolog.Ctx(ctx).Info().Str("path", c.file.path).Msg(ReloadedMessage)
		}
	}
}

// reload acts on a change once it has read the same twice. Half of a file that is being written
// can be valid, and would drop the tenants in the other half.
func (c *Catalog) reload() (changed bool, err error) {
	f := c.file
	before := f.seen
	if f.seen = f.read(); !f.seen.same(before) || f.seen.same(f.judged) {
		return false, nil
	}
	f.judged = f.seen
	parsed, err := f.parse(f.judged)
	if err != nil {
		return false, err
	}
	close(c.current.Swap(parsed).replaced)
	return true, nil
}
