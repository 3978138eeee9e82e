package events

import (
	"cmp"
	"strings"
	"time"
)

// Stage is how far a session is with an event.
type Stage string

// The stages.
const (
	StageQueued  Stage = "queued"
	StageRunning Stage = "running"
	StageEnded   Stage = "ended"
)

// HistoryItem is an event that a session was sent, and what has come of it.
type HistoryItem struct {
	// Type is empty once the event is forgotten. A turn that has started has that of a prompt.
	Type   string `json:"type,omitempty"`
	Source string `json:"source"`
	ID     string `json:"id"`
	Actor  Actor  `json:"actor,omitzero"`
	// Attempt is the [Cause.Sequence] of its answers.
	Attempt uint64 `json:"attempt"`
	// Text is the start of [Input.Text].
	Text  string `json:"text,omitempty"`
	Stage Stage  `json:"stage"`
	// Beside says that it holds up no other event, and waits for none.
	Beside bool `json:"beside,omitempty"`
	// QueuedAt is set while it is queued, and StartedAt if it was given to a sandbox.
	QueuedAt  time.Time `json:"queuedAt,omitzero"`
	StartedAt time.Time `json:"startedAt,omitzero"`

	// The rest is set once it has ended. Sequence is its result's place in the output stream.
	Sequence uint64    `json:"sequence,omitempty"`
	EndedAt  time.Time `json:"endedAt,omitzero"`
	Outcome  Outcome   `json:"outcome,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	Message  string    `json:"message,omitempty"`
	ExitCode *int      `json:"exitCode,omitempty"`
	// OutputBytes counts those sent as output events.
	OutputBytes int64 `json:"outputBytes,omitempty"`
}

// History is a page of what a session has been sent.
type History struct {
	// Pending is what runs, and then what is queued, in order. Only the first page has it.
	Pending []HistoryItem `json:"pending"`
	// MorePending says that the queue goes on.
	MorePending bool `json:"morePending,omitempty"`
	// Ended is newest first. It may be short, or empty, and still have a Next.
	Ended []HistoryItem `json:"ended"`
	// Latest is the highest sequence that the page has covered. Next is where the one behind it starts, or zero.
	Latest uint64 `json:"latest"`
	Next   uint64 `json:"next,omitempty"`
}

// Text says what an event asks for: its command, code, prompt, paths or snapshot. It has no
// variables, input or content of files.
func (in *Input) Text() string {
	switch r := in.Request.(type) {
	case nil:
		if in.Refusal != nil {
			return ""
		}
		return strings.TrimSpace(in.Event.Type() + " " + in.dataAsText())
	case *Prompt:
		return in.dataAsText()
	case *Exec:
		return cmp.Or(r.Command.Line, shellLine(r.Command.Argv))
	case *CodeRun:
		return r.Code
	case *FileWrite:
		return r.Path
	case *FileRead:
		return r.Path
	case *FileEdit:
		return r.Path
	case *FileList:
		return r.Path
	case *FileRemove:
		return r.Path
	case *FileStat:
		return r.Path
	case *FileMkdir:
		return r.Path
	case *FileWatch:
		return r.Path
	case *FileMove:
		return shellLine([]string{r.Path, r.To})
	case *SnapshotCreate:
		return r.Name
	case *SessionWake:
		return r.Name
	case *SessionSuspend:
		return r.Depth
	case *ProcessSignal:
		return r.Signal + " " + r.ID
	case *Cancel:
		return r.ID
	}
	return SnapshotOf(in.Request)
}

func (in *Input) dataAsText() string {
	if v, err := jsonData(in.Event); err == nil && v.kind() == jsonString {
		return v.text()
	}
	return strings.ToValidUTF8(string(in.Event.Data()), "\uFFFD")
}

// shellLine quotes words as a shell would need them, so that a reader sees where each ends.
func shellLine(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !madeOf(word, letters+digits+"_-+=.,:/@%") {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
