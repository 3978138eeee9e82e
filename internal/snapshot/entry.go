package snapshot

import (
	"fmt"
	"strings"
	"time"
)

// The limits of a tree.
const (
	MaxDepth = 1024
	// MaxName is macOS's. Linux allows 255 bytes.
	MaxName   = 1023
	MaxTarget = 4095
	// MaxFileSize includes holes.
	MaxFileSize = 1 << 56
	// MaxEntries bounds the entries of a tree, and apart from them its extents.
	MaxEntries = 1 << 24
)

// Type is what kind of thing an entry is. Sockets and devices are not kept.
type Type byte

// The types, by their first byte in the stream.
const (
	Folder  Type = 'd'
	File    Type = 'f'
	Symlink Type = 'l'
	FIFO    Type = 'p'
)

// Entry is one name in a tree. The first is the top folder, with no name. Each folder is followed by
// what it holds, in the byte order of the names.
type Entry struct {
	Type Type
	// Depth is 1 for what the top folder holds.
	Depth int
	// Name is any bytes but NUL and the slash.
	Name string
	// Mode holds the permission, setuid, setgid and sticky bits, as the system numbers them.
	Mode     uint32
	Modified time.Time
	// Inode is the same for hard links to one file, and zero for a file with no other name. It is not
	// the system's number.
	Inode uint64
	// Size is a File's, and Target a Symlink's.
	Size   int64
	Target string
}

// Extent is a part of a file. What no extent covers is a hole.
type Extent struct {
	Offset int64
	Size   int
	Chunk  ID
}

// End is the offset that follows x.
func (x Extent) End() int64 { return x.Offset + int64(x.Size) }

// position is a place in a tree. It holds both the encoder and the decoder to the format's rules.
type position struct {
	// path has the names that lead to last, after the empty one of the top folder.
	path []string
	last Entry
	// covered is where the latest extent of last ends.
	covered int64
	extents int64
	summary Summary
}

// Path returns the names that lead to the latest entry. They are good until the next.
func (p *position) Path() []string { return p.path[min(1, len(p.path)):] }

// Summary counts what has come so far.
func (p *position) Summary() Summary { return p.summary }

func (p *position) enter(e Entry) error {
	var fault string
	switch top := p.summary.Entries == 0; {
	case p.summary.Entries == MaxEntries:
		return fmt.Errorf("there are more than %d entries", MaxEntries)
	case top && (e.Type != Folder || e.Depth != 0 || e.Name != ""):
		fault = "is first, and is not the top folder"
	case e.Type != Folder && e.Type != File && e.Type != Symlink && e.Type != FIFO:
		fault = "is of no known type"
	case e.Mode > 0o7777:
		fault = "has bits that no mode has"
	case e.Size < 0 || e.Size > MaxFileSize || e.Size > 0 && e.Type != File:
		fault = "has a size that it cannot have"
	case e.Inode != 0 && e.Type == Folder:
		fault = "is a hard link to a folder"
	case (e.Type == Symlink) != (e.Target != "") || len(e.Target) > MaxTarget || strings.IndexByte(e.Target, 0) >= 0:
		fault = "has a target that it cannot have"
	case top:
	case e.Name == "" || e.Name == "." || e.Name == ".." || len(e.Name) > MaxName || strings.ContainsAny(e.Name, "/\x00"):
		fault = "has a name that no file can have"
	case e.Depth > MaxDepth:
		fault = fmt.Sprintf("is more than %d folders deep", MaxDepth)
	case e.Depth < 1 || e.Depth > len(p.path) || e.Depth == len(p.path) && p.last.Type != Folder:
		fault = "is in no folder"
	case e.Depth < len(p.path) && e.Name <= p.path[e.Depth]:
		fault = "is out of order"
	}
	if fault != "" {
		return fmt.Errorf("the entry %.80q %s", e.Name, fault)
	}
	p.path, p.last, p.covered = append(p.path[:e.Depth], e.Name), e, 0
	if p.summary.Entries++; e.Type != Folder {
		p.summary.Files++
	}
	return nil
}

func (p *position) cover(x Extent) error {
	switch {
	case p.extents == MaxEntries:
		return fmt.Errorf("the files have more than %d parts", MaxEntries)
	case x.Size < 1 || x.Size > MaxChunk || x.Offset < p.covered || x.Offset > p.last.Size-int64(x.Size):
		return fmt.Errorf("the entry %.80q cannot have %d bytes at %d", p.last.Name, x.Size, x.Offset)
	}
	p.covered = x.End()
	p.extents++
	p.summary.Size += int64(x.Size)
	return nil
}
