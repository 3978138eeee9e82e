package serve

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// This file translates between the public events and the runner's protocol.

func (s *server) env(traceParent string) map[string]string {
	// A key among the variables may have been renewed since the runner was set up.
	env := s.sandbox.Env()
	if _, own := env["TRACEPARENT"]; traceParent != "" && !own {
		env["TRACEPARENT"] = traceParent
	}
	return env
}

// workFor reports whether the runner has a way to do what is to be started.
func (s *server) workFor(start inbox.Start) (work wire.Work, handled bool) {
	work.Key, work.Source, work.ID = start.Key, start.Source, start.ID
	if work.Steer = s.steeringFor(start.Request); work.Steer != nil {
		return work, true
	}
	if start.Turn != nil {
		work.Turn = &wire.Turn{Event: start.Turn, Env: s.env(start.TraceParent), Timeout: start.Timeout, MaxOutput: start.MaxOutput}
		return work, true
	}
	var file wire.File
	switch request := start.Request.(type) {
	case *events.Exec:
		env := inbox.Merged(s.env(start.TraceParent), request.Env)
		work.Exec = &wire.Exec{
			Argv: request.Command.Args(), PreferBash: request.PreferBash, Dir: filename.ExpandHome(request.Cwd, env["HOME"]), Env: env,
			Stdin: request.StdinBase64, StdinUploaded: request.StdinObject != nil, StdinOpen: request.StdinOpen, TTY: request.TTY,
			Timeout: start.Timeout, MaxOutput: start.MaxOutput, Tag: request.Tag, Own: slices.Sorted(maps.Keys(request.Env)),
		}
		if request.Stdin != "" {
			work.Exec.Stdin = []byte(request.Stdin)
		}
		return work, true
	case *events.SnapshotCreate:
		work.Capture = &wire.Capture{}
		return work, true
	case *events.SnapshotRestore:
		work.Restore = &wire.Restore{}
		return work, true
	case *events.FileWrite:
		file = wire.File{
			Op: wire.FileWrite, Path: request.Path, Content: request.Bytes(), Uploaded: request.Object != nil,
			Mode: (*uint32)(request.Mode), Append: request.Append, Archive: request.Archive, Attributes: request.Attributes,
		}
	case *events.FileRead:
		file = wire.File{Op: wire.FileRead, Path: request.Path, Offset: request.Offset, Length: request.Length, Archive: request.Archive}
	case *events.FileEdit:
		file = wire.File{Op: wire.FileEdit, Path: request.Path, Old: request.Old, New: request.New}
	case *events.FileList:
		file = wire.File{Op: wire.FileList, Path: request.Path, Recursive: request.Recursive, Depth: request.Depth, After: request.After}
	case *events.FileRemove:
		file = wire.File{Op: wire.FileRemove, Path: request.Path, Recursive: request.Recursive}
	case *events.FileStat:
		file = wire.File{Op: wire.FileStat, Path: request.Path}
	case *events.FileMkdir:
		file = wire.File{Op: wire.FileMkdir, Path: request.Path}
	case *events.FileMove:
		file = wire.File{Op: wire.FileMove, Path: request.Path, To: filename.ExpandHome(request.To, s.hold.Env["HOME"]), Exact: request.Exact}
	case *events.FileWatch:
		file = wire.File{Op: wire.FileWatch, Path: request.Path, Recursive: request.Recursive, Entries: request.Entries, MaxSize: start.MaxOutput}
	case *events.CodeRun:
		work.Code = s.codeFor(start, request)
		return work, true
	case *events.CodeEnd:
		named := request.WithDefaults()
		work.Code = &wire.Code{Language: named.Language, Context: named.Context, End: true}
		return work, true
	default:
		return work, false
	}
	file.Path, file.MaxSize = filename.ExpandHome(file.Path, s.hold.Env["HOME"]), cmp.Or(file.MaxSize, s.hold.Resolve().MaxFileSize)
	work.File = &file
	return work, true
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
	if command := outcome.Command; command != nil && (eventType == events.TypeExec || eventType == events.TypePrompt || eventType == events.TypeCodeRun) {
		result.ExitCode, result.Signal, result.Bash, result.PID = command.ExitCode, command.Signal, command.Bash, command.PID
		result.Stdout, result.Stderr = new(tailText(command.StdoutTail)), new(tailText(command.StderrTail))
		result.StdoutBytes, result.StderrBytes = command.StdoutBytes, command.StderrBytes
		// Lost work has no tails.
		result.StdoutOmitted = max(command.StdoutOmitted, command.StdoutBytes-int64(len(command.StdoutTail)))
		result.StderrOmitted = max(command.StderrOmitted, command.StderrBytes-int64(len(command.StderrTail)))
		result.Truncated = new(command.Truncated || result.StdoutOmitted > 0 || result.StderrOmitted > 0)
		result.Capped, result.DurationMs = command.Truncated, new(command.Duration.Milliseconds())
	}
	if outcome.Code != nil && eventType == events.TypeCodeRun {
		result.Execution = executionOf(outcome.Code)
	}
	if table := outcome.Table; table != nil && eventType == events.TypeProcessList {
		result.Processes, result.Truncated = append([]events.Process{}, table.Processes...), new(table.Truncated)
	}
	file := outcome.File
	if file == nil {
		return result
	}
	if file.Entry != nil && slices.Contains(describesEntry, eventType) {
		result.Entry = new(file.Entry.Public())
	}
	switch eventType {
	case events.TypeFileRead, events.TypeFileWrite, events.TypeFileEdit:
		result.Size, result.Mode, result.Modified = new(file.Size), new(events.Mode(file.Mode)), file.Modified
		if eventType == events.TypeFileRead && !file.Download {
			result.Content = events.NewContent(file.Content)
		}
	case events.TypeFileList:
		result.Entries, result.Truncated = make([]events.Entry, len(file.Entries)), new(file.Truncated)
		for i, entry := range file.Entries {
			result.Entries[i] = entry.Public()
		}
	case events.TypeFileMkdir:
		if file.Existed {
			result.Reason = events.ReasonAlreadyExists
		}
	}
	return result
}

var describesEntry = []string{events.TypeFileStat, events.TypeFileMkdir, events.TypeFileMove, events.TypeFileWrite, events.TypeFileList}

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
