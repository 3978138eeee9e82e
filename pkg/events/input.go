package events

import (
	"encoding/json"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
)

// Request is the data of an event that a session takes: a pointer to one of the structs below.
type Request interface {
	// Type is the type of the event that carries it: [TypeExec] for an [Exec], and so on.
	Type() string
	validate() error
}

// Input is a valid CloudEvent, read as a message to a session.
type Input struct {
	Event event.Event
	// Cause is what every answer to the event repeats.
	Cause Cause
	// Profile is the profile named by the extension attribute or by a session.open, if any.
	Profile string
	// Expires is the expirytime, or zero.
	Expires time.Time
	// OpenedAt is the time in [AttrOpenedAt], or zero.
	OpenedAt time.Time
	// Confined says that the event has [AttrConfined].
	Confined bool
	// Passive says that it has [AttrPassive].
	Passive bool
	// Lacks has the scopes that the event's [AttrScopes] leaves out.
	Lacks Scopes
	// Actor is who sent it. Only the reader of the stored message can tell, so [Parse] leaves it empty.
	Actor Actor
	// Request is nil if the event is refused or its type is outside [TypePrefix].
	Request Request
	// Refusal says why the type or data cannot be used. It is nil if they can.
	Refusal *Refusal
	// Carried is the event of a [SessionWake], if it has one.
	Carried *event.Event
}

// Refusal is why a valid CloudEvent is rejected.
type Refusal struct {
	// Reason is [ReasonInvalidEvent] or [ReasonTooLarge].
	Reason  string
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// SessionOpen opens a session. On an open one it updates the timers and merges Env and Labels.
type SessionOpen struct {
	Profile string `json:"profile,omitempty"`
	// From is a snapshot, as in [SnapshotRestore]. A new session starts with a copy of its files and
	// env, and with its profile unless Profile is set. For a session that is open it is a conflict.
	From string `json:"from,omitempty"`
	// The timers are left as they are when nil. Zero turns the timer off.
	IdleTimeout *Duration `json:"idleTimeout,omitempty"`
	// DozeFor is how long the session dozes, once IdleTimeout has run out, before it suspends.
	DozeFor     *Duration `json:"dozeFor,omitempty"`
	MaxLifetime *Duration `json:"maxLifetime,omitempty"`
	MaxAsleep   *Duration `json:"maxAsleep,omitempty"`
	// Deadline closes or pauses the session at a set time. An open with nothing else overtakes the queue.
	Deadline *Deadline `json:"deadline,omitempty"`
	// AutoResume lets any use of the session end a pause.
	AutoResume *bool `json:"autoResume,omitempty"`
	// Resources replace those of the template, up to the profile's limits.
	Resources *Resources `json:"resources,omitempty"`
	// Env is given to every command. Whoever can read the stream can read it.
	Env    map[string]string `json:"env,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are merged like labels, and may be any text. Nothing is listed or counted by them.
	Annotations map[string]string `json:"annotations,omitempty"`
	// ContainerEnv and Volumes go into the sandbox's claim. They need the template's leave, rule
	// out a pooled sandbox, and cannot change once the session has started.
	ContainerEnv []ContainerVariable `json:"containerEnv,omitempty"`
	Volumes      []Volume            `json:"volumes,omitempty"`
}

// ContainerVariable is an environment variable of one of the pod's containers.
type ContainerVariable struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// ContainerName defaults to the profile's container.
	ContainerName string `json:"containerName,omitempty"`
}

// Volume is a persistent volume of the session's own. The template says where its name is mounted.
type Volume struct {
	Name string `json:"name"`
	// Size is a Kubernetes quantity such as 10Gi.
	Size         string `json:"size"`
	StorageClass string `json:"storageClass,omitempty"`
	// AccessMode defaults to ReadWriteOnce.
	AccessMode string `json:"accessMode,omitempty"`
}

// SessionWake wakes a session and restarts its idle timer. With After or At it sets an alarm.
type SessionWake struct {
	// After counts from when the stream stored the event.
	After *Duration `json:"after,omitempty"`
	At    time.Time `json:"at,omitzero"`
	// Name lets a later alarm replace this one.
	Name string `json:"name,omitempty"`
	// Event is a CloudEvent for the agent, in structured JSON. It needs only a type.
	Event json.RawMessage `json:"event,omitempty"`
	// Resume ends a pause.
	Resume bool `json:"resume,omitempty"`
}

// Prompt starts a turn of the session's agent, which is handed the whole event.
type Prompt struct {
	// Data is the event's data: any JSON. [Parse] leaves it nil if the data is of another type.
	Data json.RawMessage
}

// MarshalJSON returns Data.
func (r *Prompt) MarshalJSON() ([]byte, error) { return r.Data.MarshalJSON() }

// SessionSuspend suspends a session once earlier work is done.
type SessionSuspend struct {
	// Force overtakes the queue and cancels running work. A doze freezes that work instead.
	Force bool `json:"force,omitempty"`
	// Depth is [DepthSuspend] when empty.
	Depth string `json:"depth,omitempty"`
	// Pause lifts the deadline, and rejects what would wake the session until it is resumed.
	Pause bool `json:"pause,omitempty"`
}

// The depths of a [SessionSuspend].
const (
	// DepthDoze keeps the pod, with its processes frozen.
	DepthDoze = "doze"
	// DepthSuspend keeps only the workspace.
	DepthSuspend = "suspend"
)

// SessionClose deletes a session's sandbox and workspace once earlier work is done.
type SessionClose struct {
	// Force overtakes the queue and cancels running work.
	Force bool `json:"force,omitempty"`
}

// Exec runs a command as a fresh process.
type Exec struct {
	Command Command `json:"command"`
	// PreferBash has a line run by bash, if that is on the command's PATH, and not by sh.
	PreferBash bool `json:"preferBash,omitempty"`
	// Cwd is relative to the workspace unless absolute.
	Cwd string            `json:"cwd,omitempty"`
	Env map[string]string `json:"env,omitempty"`
	// Stdin, StdinBase64 and StdinObject exclude each other.
	Stdin       string  `json:"stdin,omitempty"`
	StdinBase64 []byte  `json:"stdinBase64,omitempty"`
	StdinObject *Object `json:"stdinObject,omitempty"`
	// StdinOpen keeps standard input open after those, for [ProcessInput].
	StdinOpen bool `json:"stdinOpen,omitempty"`
	// TTY runs it on a terminal, whose input stays open, and all of whose output is Stdout.
	TTY *TTY `json:"tty,omitempty"`
	// Timeout is the profile's when nil, or in the background its limit. Zero turns it off.
	Timeout *Duration `json:"timeout,omitempty"`
	// Tag is a name by which to find it in a [ProcessList].
	Tag string `json:"tag,omitempty"`
	// Background frees the queue once the command has started.
	Background bool `json:"background,omitempty"`
	// Attended gives a background command the profile's timeout, as one that somebody waits for.
	Attended bool `json:"attended,omitempty"`
	// KeepAwake, true when nil, says whether a background command holds off a suspend.
	KeepAwake *bool `json:"keepAwake,omitempty"`
	// Queue, if false, runs it beside whatever holds the queue.
	Queue *bool `json:"queue,omitempty"`
}

// Command is a line for sh -c or an argument vector: a string or an array in JSON.
type Command struct {
	Line string
	Argv []string
}

// Cancel stops another event's work, queued or running.
type Cancel struct {
	ID string `json:"id"`
	// Source defaults to the source of the cancel event itself.
	Source string `json:"source,omitempty"`
	// Digest, if set, is that event's [Cause.Digest], and keeps this from another that has its id.
	Digest string `json:"digest,omitempty"`
}

// Content is the bytes of a file or of input, in one of three forms.
type Content struct {
	Text *string `json:"text,omitempty"`
	// Base64 is set when it is not nil, so it can hold an empty file.
	Base64 []byte  `json:"base64,omitzero"`
	Object *Object `json:"object,omitempty"`
}

// Object is an entry in the tenant's object store, [ObjectBucket].
type Object struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	// It has one of SHA256 and XXH64, in lower-case hex. A result has XXH64 only if its reader has asked for that.
	SHA256 string `json:"sha256,omitempty"`
	XXH64  string `json:"xxh64,omitempty"`
}

// Checksum returns the one that it has.
func (o Object) Checksum() string { return o.SHA256 + o.XXH64 }

// ObjectOf returns the object that a request brings into the sandbox, or nil.
func ObjectOf(request Request) *Object {
	switch request := request.(type) {
	case *FileWrite:
		return request.Object
	case *ProcessInput:
		return request.Object
	case *Exec:
		return request.StdinObject
	}
	return nil
}

// FileWrite writes a file as a shell would, making its parent folders.
type FileWrite struct {
	Path string `json:"path"`
	Content
	// Mode, when nil, keeps an existing file's and leaves a new one's to the umask.
	Mode   *Mode `json:"mode,omitempty"`
	Append bool  `json:"append,omitempty"`
	// Attributes, unless nil, replace the file's [Entry.Attributes].
	Attributes map[string]string `json:"attributes,omitzero"`
	// Archive says that the content is a tar archive, to be unpacked into the folder at Path.
	Archive bool `json:"archive,omitempty"`
	// Queue, if false, runs it beside whatever holds the queue.
	Queue *bool `json:"queue,omitempty"`
}

// FileRead reads a file or a range of it.
type FileRead struct {
	Path   string `json:"path"`
	Offset int64  `json:"offset,omitempty"`
	// Length, when nil, reads to the end.
	Length *int64 `json:"length,omitempty"`
	// Archive asks for the folder at Path as a tar archive.
	Archive bool `json:"archive,omitempty"`
	// Queue, if false, runs it beside whatever holds the queue.
	Queue *bool `json:"queue,omitempty"`
}

// FileEdit replaces the one exact match of Old in a file.
type FileEdit struct {
	Path string `json:"path"`
	Old  string `json:"old"`
	New  string `json:"new"`
	// Queue, if false, runs it beside whatever holds the queue.
	Queue *bool `json:"queue,omitempty"`
}

// FileList lists a folder. An empty Path is the workspace.
type FileList struct {
	Path      string `json:"path,omitempty"`
	Recursive bool   `json:"recursive,omitempty"`
	// Depth, if set, is how many levels a recursive listing has.
	Depth int64 `json:"depth,omitempty"`
	// After is the last name of a listing that was truncated, to go on from. It excludes Recursive.
	After string `json:"after,omitempty"`
	// Queue, if false, runs it beside whatever holds the queue.
	Queue *bool `json:"queue,omitempty"`
}

// FileRemove removes a file or an empty folder, or with Recursive any folder.
type FileRemove struct {
	Path      string `json:"path"`
	Recursive bool   `json:"recursive,omitempty"`
	// Queue, if false, runs it beside whatever holds the queue.
	Queue *bool `json:"queue,omitempty"`
}

// Duration is written as a string such as "90s", "1h30m" or "14d", or as a number of seconds.
type Duration time.Duration

// Mode is a file's permission bits, written as an octal string such as "0644".
type Mode uint32
