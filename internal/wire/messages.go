package wire

import (
	"path"
	"time"

	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/internal/policy"
	"github.com/lullwake/lullwake/pkg/events"
)

// Hello opens an attachment. A runner serves one attachment at a time.
type Hello struct {
	// Owner names the tenant, session and incarnation. The first Hello binds the journal to
	// its owner for good, so a used sandbox never serves another session.
	Owner string `json:"owner"`
	// PodUID is the pod that the worker means to reach; a pod's name is reused.
	PodUID string `json:"podUid"`
	// Fence rises with each attachment. The runner drops an attachment when a higher fence
	// arrives and refuses any other, across its own restarts too.
	Fence uint64 `json:"fence"`
	// Setup replaces that of the attachment before.
	Setup Setup `json:"setup,omitzero"`
	// LargestOutput is how much the worker can take in one Output. Each costs NATS a sync.
	LargestOutput int `json:"largestOutput,omitempty"`
	// KeepFrozen leaves a frozen runner so, and its servers as they are. Any other Hello thaws it.
	KeepFrozen bool `json:"keepFrozen,omitempty"`
	// Parting thaws nothing, starts no server and lets in no event, for a session that is falling asleep.
	Parting bool `json:"parting,omitempty"`
	// Restoring keeps work and processes from starting until a restore has succeeded. A used sandbox ignores it.
	Restoring bool `json:"restoring,omitempty"`
}

// Setup is what the session and its profile ask of the runner.
type Setup struct {
	// Env is laid over the base environment of harnesses, servers and terminals as they start.
	Env map[string]string `json:"env,omitempty"`
	// Egress is the part of Env that a harness started by the template needs too.
	Egress  map[string]string `json:"egress,omitempty"`
	Policy  policy.Policy     `json:"policy,omitzero"`
	Harness *Harness          `json:"harness,omitempty"`
	Servers []Server          `json:"servers,omitempty"`
	// MaxEventSize and EventRate, in events a second, limit what the sink takes.
	MaxEventSize int64 `json:"maxEventSize,omitempty"`
	EventRate    int   `json:"eventRate,omitempty"`
	// Secrets are masked in the output of commands and terminals, for as long as the runner lives.
	Secrets []string `json:"secrets,omitempty"`
	// GracePeriod is how long processes have between SIGTERM and SIGKILL when the runner stops.
	GracePeriod time.Duration `json:"gracePeriod,omitempty"`
}

// The kinds of harness.
const (
	HarnessHTTP    = "http"
	HarnessCommand = "command"
)

// Harness is the program that takes a session's turns.
type Harness struct {
	Kind string `json:"kind"`
	// Argv may be empty for an HTTP harness that the template starts.
	Argv []string `json:"argv,omitempty"`
	Dir  string   `json:"dir,omitempty"`
	// Port and Path say where an HTTP harness takes turns. A turn waits ReadyTimeout for it to listen.
	Port         int           `json:"port,omitempty"`
	Path         string        `json:"path,omitempty"`
	ReadyTimeout time.Duration `json:"readyTimeout,omitempty"`
}

// Server is a program that the runner keeps running. It does not keep the session awake.
type Server struct {
	Name string   `json:"name"`
	Argv []string `json:"argv"`
	Dir  string   `json:"dir,omitempty"`
}

// Welcome is the runner's answer to an accepted Hello.
type Welcome struct {
	// Journal is a random id made with the journal. Work handed to this journal and missing
	// from Known was either never started or has had its outcome acknowledged.
	Journal string `json:"journal"`
	// Process is a random id made at each start of the runner.
	Process string `json:"process,omitempty"`
	// WorkspaceEmpty reports that the workspace held nothing when the journal was made.
	WorkspaceEmpty bool `json:"workspaceEmpty"`
	// Used says that the sandbox has had a restore, or an earlier Hello without Restoring. It takes version 2.
	Used bool `json:"used,omitempty"`
	// Known lists the keys of all work whose outcome has not been acknowledged.
	Known []string `json:"known,omitempty"`
	// Overridden are the names in Setup.Egress to which the container gives another value.
	Overridden []string `json:"overridden,omitempty"`
}

// Work is one piece of work. Exactly one of its kinds is set.
type Work struct {
	// Key identifies the work: 32 lower-case hex digits.
	Key string `json:"key"`
	// Source and ID are those of its event. They label its process.
	Source string `json:"source,omitempty"`
	ID     string `json:"id,omitempty"`
	Exec   *Exec  `json:"exec,omitempty"`
	File   *File  `json:"file,omitempty"`
	Turn   *Turn  `json:"turn,omitempty"`
	// Capture and Restore take version 2.
	Capture *Capture `json:"capture,omitempty"`
	Restore *Restore `json:"restore,omitempty"`
	Code    *Code    `json:"code,omitempty"`
	Steer   *Steer   `json:"steer,omitempty"`
	// Patient lets the reply to its start wait a moment, to go with its first output.
	Patient bool `json:"patient,omitempty"`
}

// Turn hands an event to the harness.
type Turn struct {
	// Event is a CloudEvent in structured JSON.
	Event []byte `json:"-"`
	// Env, Timeout and MaxOutput are as in Exec. Only Timeout applies to an HTTP harness.
	Env       map[string]string `json:"env,omitempty"`
	Timeout   time.Duration     `json:"timeout,omitempty"`
	MaxOutput int64             `json:"maxOutput"`
}

// Exec runs a command as a fresh process.
type Exec struct {
	Argv []string `json:"argv"`
	// PreferBash puts bash, if it is on the PATH, in the place of Argv[0] once the policy has judged that.
	PreferBash bool `json:"preferBash,omitempty"`
	// Dir is relative to the workspace unless absolute.
	Dir string `json:"dir,omitempty"`
	// Env is laid over the runner's base environment.
	Env   map[string]string `json:"env,omitempty"`
	Stdin []byte            `json:"-"`
	// Tag and Own, which names the variables in Env that are the command's own, are for listings.
	Tag string   `json:"tag,omitempty"`
	Own []string `json:"own,omitempty"`
	// StdinUploaded says that the input was sent ahead under Work.Key instead. It takes version 2.
	StdinUploaded bool `json:"stdinUploaded,omitempty"`
	// StdinOpen keeps the input open after that, as TTY does. They take version 2.
	StdinOpen bool        `json:"stdinOpen,omitempty"`
	TTY       *events.TTY `json:"tty,omitempty"`
	// Timeout of zero is none.
	Timeout time.Duration `json:"timeout,omitempty"`
	// MaxOutput caps the bytes of both streams together that reach the outbox. Zero is no cap.
	MaxOutput int64 `json:"maxOutput"`
}

// FileOp is what to do with a path.
type FileOp string

// The file operations.
const (
	FileWrite  FileOp = "write"
	FileRead   FileOp = "read"
	FileEdit   FileOp = "edit"
	FileList   FileOp = "list"
	FileRemove FileOp = "remove"
	// These take version 2.
	FileStat  FileOp = "stat"
	FileMkdir FileOp = "mkdir"
	FileMove  FileOp = "move"
	FileWatch FileOp = "watch"
)

// File is work on a path, which is relative to the workspace unless absolute.
type File struct {
	Op   FileOp `json:"op"`
	Path string `json:"path"`
	// MaxSize is the largest file that may be written, or range that may be read. Zero is no cap.
	// For a watch it caps the sum of each [ChangeCost].
	MaxSize int64 `json:"maxSize"`

	// Content is what to write, unless Uploaded says that it was sent ahead under Work.Key.
	Content  []byte `json:"-"`
	Uploaded bool   `json:"uploaded,omitempty"`
	// Archive says that the content is a tar archive of the folder at Path: a write unpacks
	// it there, and a read packs it.
	Archive bool `json:"archive,omitempty"`
	// Mode holds permission bits. Unset keeps an existing file's, and leaves a new one's to the umask.
	Mode   *uint32 `json:"mode,omitempty"`
	Append bool    `json:"append,omitempty"`
	// Attributes, unless nil, replace the file's. They take version 2.
	Attributes map[string]string `json:"attributes,omitzero"`

	// Offset and Length bound a read. Unset Length reads to the end.
	Offset int64  `json:"offset,omitempty"`
	Length *int64 `json:"length,omitempty"`

	Old string `json:"old,omitempty"`
	New string `json:"new,omitempty"`

	Recursive bool `json:"recursive,omitempty"`
	// Depth and After bound a listing, and Entries has a watch describe what changes. They take version 2.
	Depth   int64  `json:"depth,omitempty"`
	After   string `json:"after,omitempty"`
	Entries bool   `json:"entries,omitempty"`
	// To is where a move goes, and with Exact never into.
	To    string `json:"to,omitempty"`
	Exact bool   `json:"exact,omitempty"`
}

// OutboxItem is one entry of the outbox. Exactly one of Output, Change, Outcome and Event is set. An item
// that is delivered again is the same to the byte, and a work's Outcome follows all its others.
type OutboxItem struct {
	// Offset is the item's place in the outbox. It rises, and may skip.
	Offset  uint64             `json:"offset"`
	Key     string             `json:"key"`
	Output  *Output            `json:"output,omitempty"`
	Outcome *Outcome           `json:"outcome,omitempty"`
	Change  *events.FileChange `json:"change,omitempty"`
	// Event is a CloudEvent that the sink took, in structured JSON. Its Key is that of the
	// running work that it came from, if that is known. Only its size has been checked.
	Event []byte `json:"-"`

	// frame is the memory of a large one.
	frame *[]byte
}

// Release lets a later item have the memory of this one, which nothing may use any more. It need not be called.
func (r OutboxItem) Release() {
	if r.frame != nil {
		frameBuffers.Put(r.frame)
	}
}

// Output is a run of bytes from a command. Runs are cut between UTF-8 characters where the
// command's output allows it.
type Output struct {
	Stderr bool `json:"stderr,omitempty"`
	// Offset counts the bytes of this stream that came before.
	Offset int64  `json:"offset"`
	Data   []byte `json:"-"`
}

// Outcome is how work ended.
type Outcome struct {
	// Outcome is ok, failed, timeout, cancelled or lost.
	Outcome string `json:"outcome"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`

	Command *CommandOutcome `json:"command,omitempty"`
	File    *FileOutcome    `json:"file,omitempty"`
	Table   *Table          `json:"table,omitempty"`
	// Code goes with Command.
	Code *CodeOutcome `json:"code,omitempty"`
	// Reply is a turn's, as JSON.
	Reply []byte `json:"-"`
}

// CommandOutcome is the part of an Outcome that every Exec has.
type CommandOutcome struct {
	// ExitCode is 128 plus the signal's number after a signal, and unset if none is known.
	ExitCode *int   `json:"exitCode,omitempty"`
	Signal   string `json:"signal,omitempty"`
	PID      int    `json:"pid,omitempty"`
	// Bash says that PreferBash was met.
	Bash bool `json:"bash,omitempty"`
	// StdoutTail and StderrTail are the last 16 KiB written, past the output cap too.
	StdoutTail []byte `json:"-"`
	StderrTail []byte `json:"-"`
	// StdoutOmitted and StderrOmitted count what was written before the tails.
	StdoutOmitted int64 `json:"stdoutOmitted,omitempty"`
	StderrOmitted int64 `json:"stderrOmitted,omitempty"`
	// StdoutBytes and StderrBytes count what was put in the outbox. Truncated says that some was not.
	StdoutBytes int64         `json:"stdoutBytes,omitempty"`
	StderrBytes int64         `json:"stderrBytes,omitempty"`
	Truncated   bool          `json:"truncated,omitempty"`
	Duration    time.Duration `json:"duration,omitempty"`
}

// FileOutcome is the part of an Outcome that a successful File has.
type FileOutcome struct {
	// Size and Mode are those of the whole file after a write, read or edit.
	Size int64  `json:"size,omitempty"`
	Mode uint32 `json:"mode,omitempty"`
	// Modified is that of a file that was read.
	Modified time.Time `json:"modified,omitzero"`
	// Entry, whose path is absolute, is that of a stat, a mkdir, a move, a write or a listed folder.
	Entry *Entry `json:"entry,omitempty"`
	// Existed says that a mkdir found its folder there.
	Existed bool `json:"existed,omitempty"`
	// Content is what was read, unless Download says that it is too large for an item and
	// is to be fetched under the work's key before this outcome is acknowledged.
	Content  []byte `json:"-"`
	Download bool   `json:"download,omitempty"`
	// Entries are in path order. Truncated says that there were more than fit in an item.
	Entries   []Entry `json:"entries,omitempty"`
	Truncated bool    `json:"truncated,omitempty"`
}

// Entry is one line of a listing.
type Entry struct {
	// Path is relative to the listed folder, with forward slashes.
	Path string `json:"path"`
	// Type is file, dir, symlink or other.
	Type     string    `json:"type"`
	Size     int64     `json:"size"`
	Mode     uint32    `json:"mode"`
	Modified time.Time `json:"modified"`
	Target   string    `json:"target,omitempty"`
	Owner    string    `json:"owner,omitempty"`
	Group    string    `json:"group,omitempty"`

	Attributes map[string]string `json:"attributes,omitempty"`
}

// Public returns the entry as events have it.
func (e Entry) Public() events.Entry {
	return events.Entry{
		Path: filename.Literal(e.Path), Name: path.Base(e.Path), Type: e.Type, Size: e.Size, Mode: events.Mode(e.Mode),
		Modified: e.Modified, Target: e.Target, Owner: e.Owner, Group: e.Group, Attributes: e.Attributes,
	}
}
