package task

import (
	"encoding/json"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// This file translates between the public events and the runner's protocol.

// isWork reports whether an event is one for the runner.
func (r *reader) isWork(input *events.Input) bool {
	switch input.Request.(type) {
	case *events.Exec, *events.FileWrite, *events.FileRead, *events.FileEdit, *events.FileList, *events.FileRemove:
		return true
	}
	handed := forAgent(input)
	if handed == nil || isAlarm(input) {
		return false
	}
	// Without a profile it is about to be rejected, in its turn or not.
	profile, _ := r.profileFor(input)
	return isTurn(profile, handed)
}

func (h *hold) setup() wire.Setup {
	profile := h.profile()
	return wire.Setup{
		Env: h.env(""), Egress: h.egressEnv(), Policy: profile.Tools, Harness: profile.Harness, Servers: profile.Servers,
		MaxEventSize: profile.MaxEventSize, EventRate: profile.EventRate, Secrets: h.egressSecrets(), GracePeriod: profile.GracePeriod,
	}
}

func (h *hold) env(traceParent string) map[string]string {
	given := map[string]string{"LULLWAKE_TENANT": h.address.Tenant, "LULLWAKE_SESSION": h.address.Session}
	if traceParent != "" {
		given["TRACEPARENT"] = traceParent
	}
	return merged(merged(given, h.egressEnv()), h.record.Env)
}

func (r *reader) workFor(t *turn, traceParent string) (wire.Work, error) {
	var file wire.File
	switch request := t.Request.(type) {
	default:
		profile := r.profile()
		encoded, err := events.Encode(*forAgent(t.Input))
		return wire.Work{Key: t.key, Turn: &wire.Turn{
			Event: encoded, Env: r.env(traceParent), Timeout: profile.TurnTimeout, MaxOutput: profile.MaxOutput,
		}}, err
	case *events.Exec:
		return wire.Work{Key: t.key, Exec: r.execFor(request, traceParent)}, nil
	case *events.FileWrite:
		file = wire.File{
			Op: wire.FileWrite, Path: request.Path, Content: request.Bytes(), Uploaded: request.Object != nil,
			Mode: (*uint32)(request.Mode), Append: request.Append, Archive: request.Archive,
		}
	case *events.FileRead:
		file = wire.File{Op: wire.FileRead, Path: request.Path, Offset: request.Offset, Length: request.Length, Archive: request.Archive}
	case *events.FileEdit:
		file = wire.File{Op: wire.FileEdit, Path: request.Path, Old: request.Old, New: request.New}
	case *events.FileList:
		file = wire.File{Op: wire.FileList, Path: request.Path, Recursive: request.Recursive}
	case *events.FileRemove:
		file = wire.File{Op: wire.FileRemove, Path: request.Path, Recursive: request.Recursive}
	}
	file.Path, file.MaxSize = filename.ExpandHome(file.Path, r.record.Env["HOME"]), r.profile().MaxFileSize
	return wire.Work{Key: t.key, File: &file}, nil
}

func (r *reader) execFor(request *events.Exec, traceParent string) *wire.Exec {
	profile := r.profile()
	exec := &wire.Exec{
		Argv: request.Command.Args(), Env: merged(r.env(traceParent), request.Env),
		Stdin: request.StdinBase64, StdinUploaded: request.StdinObject != nil, Timeout: profile.CommandTimeout, MaxOutput: profile.MaxOutput,
	}
	exec.Dir, exec.PreferBash = filename.ExpandHome(request.Cwd, exec.Env["HOME"]), request.PreferBash
	if request.Stdin != "" {
		exec.Stdin = []byte(request.Stdin)
	}
	if request.Timeout != nil {
		exec.Timeout = time.Duration(*request.Timeout)
	}
	return exec
}

func outputOf(output *wire.Output) events.Output {
	stream := events.Stdout
	if output.Stderr {
		stream = events.Stderr
	}
	return events.NewOutput(stream, output.Offset, output.Data)
}

// resultOf keeps only the parts of an outcome that belong to the event's type.
func resultOf(eventType string, outcome *wire.Outcome) events.Result {
	result := events.Result{Outcome: events.Outcome(outcome.Outcome), Reason: outcome.Reason, Message: outcome.Message}
	if eventType == events.TypePrompt && len(outcome.Reply) > 0 {
		result.Reply = replyOf(outcome.Reply)
	}
	if command := outcome.Command; command != nil && (eventType == events.TypeExec || eventType == events.TypePrompt) {
		result.ExitCode, result.Signal, result.Bash = command.ExitCode, command.Signal, command.Bash
		result.Stdout, result.Stderr = new(tailText(command.StdoutTail)), new(tailText(command.StderrTail))
		result.StdoutBytes, result.StderrBytes = command.StdoutBytes, command.StderrBytes
		// Lost work has no tails, and an older runner counts only what it put in the outbox.
		result.StdoutOmitted = max(command.StdoutOmitted, command.StdoutBytes-int64(len(command.StdoutTail)))
		result.StderrOmitted = max(command.StderrOmitted, command.StderrBytes-int64(len(command.StderrTail)))
		result.Truncated = new(command.Truncated || result.StdoutOmitted > 0 || result.StderrOmitted > 0)
		result.Capped, result.DurationMs = command.Truncated, new(command.Duration.Milliseconds())
	}
	file := outcome.File
	if file == nil {
		return result
	}
	switch eventType {
	case events.TypeFileRead, events.TypeFileWrite, events.TypeFileEdit:
		result.Size, result.Mode = new(file.Size), new(events.Mode(file.Mode))
		if eventType == events.TypeFileRead && !file.Download {
			result.Content = events.NewContent(file.Content)
		}
	case events.TypeFileList:
		result.Entries, result.Truncated = make([]events.Entry, len(file.Entries)), new(file.Truncated)
		for i, entry := range file.Entries {
			result.Entries[i] = events.Entry{
				Path: filename.Literal(entry.Path), Name: path.Base(entry.Path), Type: entry.Type, Size: entry.Size,
				Mode: events.Mode(entry.Mode), Modified: entry.Modified, Target: entry.Target,
			}
		}
	}
	return result
}

// replyOf keeps as a string what could not be read back from inside a result.
func replyOf(reply []byte) json.RawMessage {
	nested := &events.Prompt{Data: slices.Concat([]byte("["), reply, []byte("]"))}
	if _, err := events.New("reply", "reply", nested); err != nil || !json.Valid(reply) {
		reply, _ = json.Marshal(string(reply)) // a string always encodes
	}
	return reply
}

// tailText drops what is left of a character that the start of a full tail cut through, and
// marks other bytes that are not UTF-8.
func tailText(tail []byte) string {
	const full = 16 << 10
	if len(tail) >= full {
		for skipped := 1; skipped < utf8.UTFMax && !utf8.RuneStart(tail[0]); skipped++ {
			tail = tail[1:]
		}
	}
	return strings.ToValidUTF8(string(tail), string(utf8.RuneError))
}
