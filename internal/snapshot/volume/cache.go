package volume

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"hash"
	"hash/crc32"
	"io"
	"math/big"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullwake/lullwake/internal/snapshot"
)

// The cache says what files held when they were last read or written. It is a tree's stream, in which a
// file's Inode is its fingerprint, and then a checksum. It is read beside a walk, in the same order.
const cacheFile = "cache"

// newChecksum is good for one boot, since a power cut can leave a file its new times and its old content.
func newChecksum() hash.Hash32 {
	sum := crc32.NewIEEE()
	_, _ = sum.Write(bootID())
	return sum
}

// shortSum is never zero.
func shortSum(b []byte) uint64 {
	sum := snapshot.Sum(b)
	return max(1, binary.BigEndian.Uint64(sum[:]))
}

// fingerprint changes whenever a file does, but within one tick of the file system's clock.
func (n node) fingerprint() uint64 {
	b := make([]byte, 0, 5*8)
	for _, field := range [...]int64{int64(n.inode), n.size, n.Seconds, n.Nanos, n.changed.UnixNano()} {
		b = binary.BigEndian.AppendUint64(b, uint64(field))
	}
	return shortSum(b)
}

// cache knows no file if it is nil.
type cache struct {
	file   *os.File
	size   int64
	cursor *cursor
	// unstored has a bit for each entry with a chunk that the sink lacks.
	unstored big.Int
	mapped   map[uint64]bool
}

// cacheable is false in memory, where a write through a mapping, which may be gone by now, can change no time.
func (v Volume) cacheable() bool { return v.cacheInMemory || !inMemory(v.Dir) }

// openCache returns nil if there is none that is whole.
func (v Volume) openCache() *cache {
	if !v.cacheable() {
		return nil
	}
	file, err := os.Open(v.state(cacheFile))
	if err != nil {
		return nil
	}
	c, sum := &cache{file: file}, newChecksum()
	end, _ := file.Seek(0, io.SeekEnd) // If it fails, so does the comparison.
	c.size = max(0, end-crc32.Size)
	_, err = io.Copy(sum, c.stream())
	stored := make([]byte, crc32.Size)
	if _, readErr := file.ReadAt(stored, c.size); err != nil || readErr != nil || !bytes.Equal(stored, sum.Sum(nil)) {
		c.close()
		return nil
	}
	c.cursor = newCursor(snapshot.NewDecoder(c.stream()))
	return c
}

func (c *cache) stream() io.Reader { return io.NewSectionReader(c.file, 0, c.size) }

func (c *cache) close() {
	if c != nil {
		_ = c.file.Close()
	}
}

// forgetMapped drops the files that may have changed through a mapping.
func (c *cache) forgetMapped(inodes map[uint64]bool) {
	if c != nil {
		c.mapped = inodes
	}
}

// forgetUnstored keeps only the files whose chunks sink has, since the others have to be read anyway.
func (c *cache) forgetUnstored(ctx context.Context, sink snapshot.Sink) error {
	if c == nil {
		return nil
	}
	var (
		ids     []snapshot.ID
		entries []int
	)
	ask := func() error {
		if len(ids) == 0 {
			return nil
		}
		missing, err := sink.Missing(ctx, ids)
		for i, is := range missing {
			if is {
				c.unstored.SetBit(&c.unstored, entries[i], 1)
			}
		}
		ids, entries = ids[:0], entries[:0]
		return err
	}
	all := newCursor(snapshot.NewDecoder(c.stream()))
	for ; all.ok; all.next() {
		for x := range all.extents {
			if ids, entries = append(ids, x.Chunk), append(entries, all.number()); len(ids) == snapshot.MaxBatch {
				if err := ask(); err != nil {
					return err
				}
			}
		}
	}
	return cmp.Or(all.Err(), ask())
}

// find returns a cursor at the extents of the file n, or nil. Paths must come in the order of a tree.
func (c *cache) find(path []string, n node) *cursor {
	if c == nil || c.mapped[n.inode] {
		return nil
	}
	t := c.cursor
	for t.ok && slices.Compare(t.Path(), path) < 0 {
		t.next()
	}
	if t.ok && slices.Equal(t.Path(), path) && t.entry.Inode == n.fingerprint() && c.unstored.Bit(t.number()) == 0 {
		return t
	}
	return nil
}

// cacheWriter makes the next cache. That is only ever a help, so a failure goes unreported.
type cacheWriter struct {
	path string
	file *os.File
	out  *bufio.Writer
	sum  hash.Hash32
	tree *snapshot.Encoder
	err  error
	// began is by the file system's own clock.
	began  time.Time
	mapped map[uint64]bool
}

func (v Volume) newCacheWriter(mapped map[uint64]bool) *cacheWriter {
	w := &cacheWriter{path: v.state(cacheFile), sum: newChecksum(), mapped: mapped}
	_ = os.Remove(w.path + ".new")
	if !v.cacheable() {
		w.err = errors.ErrUnsupported
	} else if w.file, w.err = os.OpenFile(w.path+".new", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); w.err == nil {
		var s unix.Stat_t
		w.err = unix.Fstat(int(w.file.Fd()), &s)
		w.began = nodeOf(&s).changed
	}
	w.out = bufio.NewWriterSize(io.MultiWriter(w.file, w.sum), 64<<10)
	w.tree = snapshot.NewEncoder(w.out)
	return w
}

// fingerprint is zero for a file that could change and keep its own.
func (w *cacheWriter) fingerprint(n node) uint64 {
	if n.Type != snapshot.File || !n.changed.Before(w.began) || w.mapped[n.inode] {
		return 0
	}
	return n.fingerprint()
}

func (w *cacheWriter) entry(e snapshot.Entry, fingerprint uint64) {
	if e.Inode = fingerprint; w.err == nil {
		w.err = w.tree.Entry(e)
	}
}

func (w *cacheWriter) extent(x snapshot.Extent) {
	if w.err == nil {
		w.err = w.tree.Extent(x)
	}
}

// close replaces the cache, if this one is whole.
func (w *cacheWriter) close(whole bool) {
	flushed := w.out.Flush()
	_, written := w.file.Write(w.sum.Sum(nil))
	if cmp.Or(w.err, flushed, written, w.file.Close()) != nil || !whole || os.Rename(w.path+".new", w.path) != nil {
		_ = os.Remove(w.path + ".new")
	}
}

// prime makes the cache that of t, which has just been restored.
func (w *walker) prime(t *cursor) {
	if !w.cacheable() {
		return
	}
	next := w.newCacheWriter(nil)
	var visit func(parent folder, name string) error
	visit = func(parent folder, name string) error {
		e := t.entry
		n, err := parent.stat(name)
		if err != nil {
			return err
		}
		if n.traits == traitsOf(e) && n.size == e.Size {
			next.entry(e, next.fingerprint(n))
		} else {
			next.entry(e, 0)
		}
		for x := range t.extents {
			next.extent(x)
		}
		if t.next(); !t.inside(e) {
			return nil
		}
		return w.within(parent, name, n, func(f folder) (err error) {
			for err == nil && t.inside(e) {
				err = w.step(t.entry.Name, func() error { return visit(f, t.entry.Name) })
			}
			return err
		})
	}
	next.close(visit(w.above, w.top) == nil && t.Err() == nil)
}
