package events

import (
	"maps"
	"reflect"
	"slices"
)

// TypePrefix starts every event type that Lullwake defines.
const TypePrefix = "dev.lullwake."

// The types of the events that a session takes.
const (
	TypeSessionOpen    = TypePrefix + "session.open"
	TypeSessionWake    = TypePrefix + "session.wake"
	TypeSessionSuspend = TypePrefix + "session.suspend"
	TypeSessionClose   = TypePrefix + "session.close"
	TypeExec           = TypePrefix + "exec"
	TypeCancel         = TypePrefix + "cancel"
	TypeFileWrite      = TypePrefix + "file.write"
	TypeFileRead       = TypePrefix + "file.read"
	TypeFileEdit       = TypePrefix + "file.edit"
	TypeFileList       = TypePrefix + "file.list"
	TypeFileRemove     = TypePrefix + "file.remove"
	TypeFileStat       = TypePrefix + "file.stat"
	TypeFileMkdir      = TypePrefix + "file.mkdir"
	TypeFileMove       = TypePrefix + "file.move"
	TypeFileWatch      = TypePrefix + "file.watch"
	TypeCodeRun        = TypePrefix + "code.run"
	TypeCodeEnd        = TypePrefix + "code.end"
	TypeProcessInput   = TypePrefix + "process.input"
	TypeProcessSignal  = TypePrefix + "process.signal"
	TypeProcessList    = TypePrefix + "process.list"
	TypePrompt         = TypePrefix + "prompt"

	TypeSnapshotCreate  = TypePrefix + "snapshot.create"
	TypeSnapshotRestore = TypePrefix + "snapshot.restore"

	// TypeTurnDone is sent by an agent, from inside its sandbox, to end a turn.
	TypeTurnDone = TypePrefix + "turn.done"
)

// Traits say how a session treats a type of event.
type Traits struct {
	// Work says that the runner carries it out, so it needs a sandbox and waits its turn.
	Work bool
	// Wakes says that it is a use of the session. Any other only ends or steers something, and so
	// is taken even when the session may do nothing else.
	Wakes bool
	// Overtakes says that it goes ahead of the queue. If its data has force or queue, that decides.
	Overtakes bool
	// Steers says that it is about processes that run already. It starts no sandbox.
	Steers bool
	// Alone says that nothing is handed over while it runs, not even what overtakes.
	Alone bool
	// Replaces says that it ends the workspace as it is, so work sent after it must not overtake it.
	Replaces bool
	// Stops says that it asks for a state without a pod, and is answered once that is reached.
	Stops bool
	// FromAgent says that the session's own agent may send it.
	FromAgent bool
	// Scope has the scopes of which a token needs one to send it.
	Scope Scopes

	data reflect.Type
}

// typeTable says what each type that a session takes means. Code asks it rather than naming types.
var typeTable = map[string]Traits{
	TypeSessionOpen:    {data: reflect.TypeFor[SessionOpen](), Scope: ScopeManage, Wakes: true},
	TypeSessionWake:    {data: reflect.TypeFor[SessionWake](), Scope: ScopeManage, Wakes: true, FromAgent: true},
	TypeSessionSuspend: {data: reflect.TypeFor[SessionSuspend](), Scope: ScopeManage, Stops: true, Overtakes: true, FromAgent: true},
	TypeSessionClose:   {data: reflect.TypeFor[SessionClose](), Scope: ScopeManage, Stops: true, Replaces: true, Overtakes: true, FromAgent: true},
	TypeSessionPurge:   {data: reflect.TypeFor[SessionPurge](), Scope: ScopeManage, Stops: true, Replaces: true, Overtakes: true},
	TypeCancel:         {data: reflect.TypeFor[Cancel](), Scope: ScopeExec | ScopeFiles | ScopeManage, Overtakes: true},
	TypeExec:           {data: reflect.TypeFor[Exec](), Scope: ScopeExec, Work: true, Wakes: true, Overtakes: true},
	TypeFileWrite:      {data: reflect.TypeFor[FileWrite](), Scope: ScopeFiles, Work: true, Wakes: true, Overtakes: true},
	TypeFileRead:       {data: reflect.TypeFor[FileRead](), Scope: ScopeFiles, Work: true, Wakes: true, Overtakes: true},
	TypeFileEdit:       {data: reflect.TypeFor[FileEdit](), Scope: ScopeFiles, Work: true, Wakes: true, Overtakes: true},
	TypeFileList:       {data: reflect.TypeFor[FileList](), Scope: ScopeFiles, Work: true, Wakes: true, Overtakes: true},
	TypeFileRemove:     {data: reflect.TypeFor[FileRemove](), Scope: ScopeFiles, Work: true, Wakes: true, Overtakes: true},
	TypeFileStat:       {data: reflect.TypeFor[FileStat](), Scope: ScopeFiles, Work: true, Wakes: true, Overtakes: true},
	TypeFileMkdir:      {data: reflect.TypeFor[FileMkdir](), Scope: ScopeFiles, Work: true, Wakes: true, Overtakes: true},
	TypeFileMove:       {data: reflect.TypeFor[FileMove](), Scope: ScopeFiles, Work: true, Wakes: true, Overtakes: true},
	TypeFileWatch:      {data: reflect.TypeFor[FileWatch](), Scope: ScopeFiles, Work: true, Wakes: true, Overtakes: true},
	TypeCodeRun:        {data: reflect.TypeFor[CodeRun](), Scope: ScopeExec, Work: true, Wakes: true, Overtakes: true},
	TypeCodeEnd:        {data: reflect.TypeFor[CodeEnd](), Scope: ScopeExec, Work: true, Wakes: true, Overtakes: true},
	TypeProcessInput:   {data: reflect.TypeFor[ProcessInput](), Scope: ScopeExec, Work: true, Overtakes: true, Steers: true},
	TypeProcessSignal:  {data: reflect.TypeFor[ProcessSignal](), Scope: ScopeExec, Work: true, Overtakes: true, Steers: true},
	TypeProcessList:    {data: reflect.TypeFor[ProcessList](), Scope: ScopeExec, Work: true, Overtakes: true, Steers: true},
	TypePrompt:         {data: reflect.TypeFor[Prompt](), Scope: ScopeExec, Work: true, Wakes: true},

	TypeSnapshotCreate:  {data: reflect.TypeFor[SnapshotCreate](), Scope: ScopeManage, Work: true, Wakes: true, Alone: true},
	TypeSnapshotRestore: {data: reflect.TypeFor[SnapshotRestore](), Scope: ScopeManage, Work: true, Wakes: true, Alone: true, Replaces: true},
}

// Types returns every type that a session takes, sorted.
func Types() []string { return slices.Sorted(maps.Keys(typeTable)) }

// TraitsOf returns the traits of a type. A type that is not Lullwake's has none.
func TraitsOf(eventType string) Traits { return typeTable[eventType] }

// Blank returns the type's data with no field set.
func (t Traits) Blank() Request { return reflect.New(t.data).Interface().(Request) }

// Overtakes reports whether a request goes ahead of the queue, and so may use the control subject.
func Overtakes(request Request) bool {
	if request == nil || !TraitsOf(request.Type()).Overtakes {
		return false
	}
	data := reflect.ValueOf(request).Elem()
	for _, f := range structFields[data.Type()] {
		switch f.name {
		case "force":
			return data.FieldByIndex(f.index).Bool()
		case "queue":
			queue := data.FieldByIndex(f.index)
			return !queue.IsNil() && !queue.Elem().Bool()
		}
	}
	return true
}
