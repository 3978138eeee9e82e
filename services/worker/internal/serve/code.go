package serve

import (
	"cmp"
	"encoding/json"

	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// maxResults is the most that one run may display, since a client holds it all in memory.
const maxResults = 32 << 20

func (s *server) codeFor(start inbox.Start, request *events.CodeRun) *wire.Code {
	named, lasting := request.WithDefaults(), s.env("")
	own := request.Env
	if _, set := lasting["TRACEPARENT"]; start.TraceParent != "" && !set {
		own = inbox.Merged(map[string]string{"TRACEPARENT": start.TraceParent}, own)
	}
	return &wire.Code{
		Language: named.Language, Context: named.Context, Restart: request.Restart, Text: request.Code,
		Dir: filename.ExpandHome(request.Cwd, cmp.Or(own["HOME"], lasting["HOME"])), Env: lasting, RunEnv: own,
		Timeout: start.Timeout, MaxOutput: start.MaxOutput, MaxResults: min(start.MaxOutput, maxResults),
	}
}

func executionOf(code *wire.CodeOutcome) events.Execution {
	e := events.Execution{
		ResultsOmitted: code.Omitted, MainResult: code.Main, Error: code.Error, ExecutionCount: code.Count,
		NewContext: code.New, ContextEnded: code.Ended,
	}
	_ = json.Unmarshal(code.Results, &e.Results) // The wire has checked any that there are.
	return e
}
