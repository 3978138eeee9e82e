package task

import (
	"path"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// This file translates between the public events and the runner's protocol.

func isWork(request events.Request) bool {
	switch request.(type) {
	case *events.Exec, *events.FileWrite, *events.FileRead, *events.FileEdit, *events.FileList, *events.FileRemove:
		return true
	}
	return false
}

func (r *reader) workFor(t *turn) wire.Work {
	var file wire.File
	switch request := t.Request.(type) {
	case *events.Exec:
		return wire.Work{Key: t.key, Exec: r.execFor(request, t.Cause)}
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
	file.MaxSize = r.profile().MaxFileSize
	return wire.Work{Key: t.key, File: &file}
}

func (r *reader) execFor(request *events.Exec, cause events.Cause) *wire.Exec {
	profile := r.profile()
	given := map[string]string{"LULLWAKE_TENANT": r.address.Tenant, "LULLWAKE_SESSION": r.address.Session}
	if cause.TraceParent != "" {
		given["TRACEPARENT"] = cause.TraceParent
	}
	exec := &wire.Exec{
		Argv: request.Command.Args(), Dir: request.Cwd, Env: merged(merged(given, r.record.Env), request.Env),
		Stdin: request.StdinBase64, Timeout: profile.CommandTimeout, MaxOutput: profile.MaxOutput,
	}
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
	if command := outcome.Command; command != nil && eventType == events.TypeExec {
		result.ExitCode, result.Signal = command.ExitCode, command.Signal
		result.Stdout, result.Stderr = new(tailText(command.StdoutTail)), new(tailText(command.StderrTail))
		result.StdoutBytes, result.StderrBytes = command.StdoutBytes, command.StderrBytes
		result.Truncated, result.DurationMs = new(command.Truncated), new(command.Duration.Milliseconds())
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
				Path: entry.Path, Name: path.Base(entry.Path), Type: entry.Type, Size: entry.Size,
				Mode: events.Mode(entry.Mode), Modified: entry.Modified, Target: entry.Target,
			}
		}
	}
	return result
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
