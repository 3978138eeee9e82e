package keep

import (
	"cmp"
	"fmt"
	"math/bits"
	"regexp"
	"strconv"
	"time"
)

// Format is the version of manifests, of packs and of the catalog's values.
const Format = 1

// Manifest is the object that makes a snapshot of some packs. It is written last, and never changed.
type Manifest struct {
	Format int `json:"format"`
	Entry  `json:"snapshot"`
	Packs  []Use `json:"packs"`
}

// Use says which chunks of a pack a snapshot cites.
type Use struct {
	// Name and Size are those of the pack's copy when the snapshot was taken.
	Name string `json:"name"`
	Size int64  `json:"size"`
	// Chunks has the ordinals, and Bytes is the room that those take.
	Chunks Set   `json:"chunks"`
	Bytes  int64 `json:"bytes"`
}

// Set has a bit for each ordinal, the lowest first.
type Set []byte

// Has reports whether the ordinal is in the set.
func (s Set) Has(n int) bool { return n/8 < len(s) && s[n/8]&(1<<(n%8)) != 0 }

// Add puts an ordinal in the set.
func (s *Set) Add(n int) {
	s.grow(n/8 + 1)
	(*s)[n/8] |= 1 << (n % 8)
}

// Join adds all of another set.
func (s *Set) Join(other Set) {
	s.grow(len(other))
	for i, b := range other {
		(*s)[i] |= b
	}
}

// Len counts the ordinals.
func (s Set) Len() (n int) {
	for _, b := range s {
		n += bits.OnesCount8(b)
	}
	return n
}

func (s *Set) grow(size int) { *s = append(*s, make(Set, max(0, size-len(*s)))...) }

// Object is a manifest or a pack, by its name in its family's folder.
type Object struct {
	Name     string
	Size     int64
	Modified time.Time
	// Attempt is empty if it is neither.
	Attempt string
	// Snapshot is a manifest's id.
	Snapshot string
	// Pack is the same for all copies of one pack, and Count is how many chunks this copy has.
	Pack  string
	Count int
}

var (
	manifestName = regexp.MustCompile(`^(snap-[0-9a-f]{32})\.([a-z0-9]+)\.json$`)
	packName     = regexp.MustCompile(`^(([a-z0-9]+)-[0-9]+)\.([0-9]{1,5})(?:\.[a-z0-9]+)?\.pack$`)
)

// ManifestName names an attempt's manifest.
func ManifestName(id, attempt string) string { return id + "." + attempt + ".json" }

// PackName names an attempt's nth pack.
func PackName(attempt string, n, count int) string {
	return fmt.Sprintf("%s-%d.%d.pack", attempt, n, count)
}

// CopyName names a copy of a pack with fewer chunks. The token is random.
func CopyName(pack string, count int, token string) string {
	return fmt.Sprintf("%s.%d.%s.pack", pack, count, token)
}

// Parse reads what a name says.
func Parse(name string, size int64) Object {
	o := Object{Name: name, Size: size}
	if m := manifestName.FindStringSubmatch(name); m != nil {
		o.Snapshot, o.Attempt = m[1], m[2]
	} else if m := packName.FindStringSubmatch(name); m != nil {
		o.Pack, o.Attempt = m[1], m[2]
		o.Count, _ = strconv.Atoi(m[3]) // It is a few digits.
	}
	return o
}

// Leaner orders the copies of a pack, each of which has every chunk that is cited. A copy is deleted
// only for one that comes before it, so collectors that race never delete them all.
func Leaner(a, b Object) int {
	return cmp.Or(cmp.Compare(a.Count, b.Count), cmp.Compare(a.Name, b.Name))
}
