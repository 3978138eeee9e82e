package events

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// FileStat describes a path. A symlink is described itself, unless the path ends in a slash.
type FileStat struct {
	Path string `json:"path"`
	// Queue, if false, runs it beside whatever holds the queue.
	Queue *bool `json:"queue,omitempty"`
}

// FileMkdir makes a folder and its parents. One that was there already gives [ReasonAlreadyExists]
// with [OutcomeOK].
type FileMkdir struct {
	Path string `json:"path"`
	// Queue, if false, runs it beside whatever holds the queue.
	Queue *bool `json:"queue,omitempty"`
}

// ReasonAlreadyExists says that something is at a path already.
const ReasonAlreadyExists = "already_exists"

// FileMove moves a file or a folder as mv would, making the parent folders of To.
type FileMove struct {
	Path string `json:"path"`
	// To is the new path, or a folder to move it into.
	To string `json:"to"`
	// Exact has To be the new path even if a folder is there, as with mv -T.
	Exact bool `json:"exact,omitempty"`
	// Queue, if false, runs it beside whatever holds the queue.
	Queue *bool `json:"queue,omitempty"`
}

// FileWatch emits a [FileChange] for each change to a file or in a folder, until it is cancelled.
// It holds the queue only until it is in place. An empty Path is the workspace.
type FileWatch struct {
	Path      string `json:"path,omitempty"`
	Recursive bool   `json:"recursive,omitempty"`
	// Entries has each change describe what is at its path.
	Entries bool `json:"entries,omitempty"`
	// KeepAwake has it hold off a suspend, which otherwise cancels it.
	KeepAwake bool `json:"keepAwake,omitempty"`
	// Queue, if false, starts it beside whatever holds the queue.
	Queue *bool `json:"queue,omitempty"`
}

func (*FileStat) Type() string  { return TypeFileStat }
func (*FileMkdir) Type() string { return TypeFileMkdir }
func (*FileMove) Type() string  { return TypeFileMove }
func (*FileWatch) Type() string { return TypeFileWatch }

func (r *FileStat) validate() error  { return checkGivenPath("path", r.Path) }
func (r *FileMkdir) validate() error { return checkGivenPath("path", r.Path) }
func (r *FileWatch) validate() error { return checkPath("path", r.Path) }

func (r *FileMove) validate() error {
	return cmp.Or(checkGivenPath("path", r.Path), checkGivenPath("to", r.To))
}

func checkGivenPath(name, path string) error {
	return cmp.Or(checkGiven(name, path), checkPath(name, path))
}

// The limits on a file's attributes, within which every usual file system has room for them.
const (
	// MaxAttributesSize is the most bytes in them, names and values together.
	MaxAttributesSize = 3 << 10
	maxAttributeName  = 250
)

// CheckAttributes says why a file could not have these as its [Entry.Attributes], if it could not.
func CheckAttributes(attributes map[string]string) error {
	size := 0
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		if name == "" || len(name) > maxAttributeName {
			return fmt.Errorf("attribute name %s must have 1 to %d bytes", quote(name), maxAttributeName)
		}
		if err := cmp.Or(checkOSText("an attribute's name", name), checkText("attribute "+quote(name), attributes[name])); err != nil {
			return err
		}
		size += len(name) + len(attributes[name])
	}
	if size > MaxAttributesSize {
		return overLimit("attributes has %d bytes, over the limit of %d", size, MaxAttributesSize)
	}
	return nil
}

// ChangeKind says what a [FileChange] reports.
type ChangeKind string

// The kinds of change. The first two are about the watch itself, and have no path.
const (
	// ChangeReady comes first, and says that the watch is in place.
	ChangeReady ChangeKind = "ready"
	// ChangeMissed says that changes were lost here, so look at the files again.
	ChangeMissed ChangeKind = "missed"
	ChangeCreate ChangeKind = "create"
	ChangeWrite  ChangeKind = "write"
	ChangeRemove ChangeKind = "remove"
	// ChangeRename is for the old name. A new one that is watched gets a [ChangeCreate].
	ChangeRename ChangeKind = "rename"
	// ChangeChmod is for any change of mode, owner or times.
	ChangeChmod ChangeKind = "chmod"
)

// FileChange is the data of a [TypeFileChange] event.
type FileChange struct {
	// Index counts the watch's events that came before.
	Index int64      `json:"index"`
	Kind  ChangeKind `json:"kind"`
	// Path is relative to the watched folder, or is the name of the watched file.
	Path string `json:"path,omitempty"`
	// Entry, if the watch asks for those, is what was at the path just after the change, if anything.
	Entry *Entry `json:"entry,omitempty"`
}
