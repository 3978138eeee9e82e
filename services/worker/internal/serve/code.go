package serve

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// maxResults is the most that one run may display, since a client holds it all in memory.
const maxResults = 16 << 20

func (s *server) codeFor(start inbox.Start, request *events.CodeRun) *wire.Code {
	named, lasting := request.WithDefaults(), s.env("")
	own := request.Env
	if _, set := lasting["TRACEPARENT"]; start.TraceParent != "" && !set {
		own = inbox.Merged(map[string]string{"TRACEPARENT": start.TraceParent}, own)
	}
	return &wire.Code{
		Language: named.Language, Context: named.Context, Restart: request.Restart, Text: request.Code, Values: request.Values,
		Dir: filename.ExpandHome(request.Cwd, cmp.Or(own["HOME"], lasting["HOME"])), Env: lasting, RunEnv: own,
		Timeout: start.Timeout, MaxOutput: start.MaxOutput, MaxResults: min(start.MaxOutput, maxResults),
	}
}

// downloadResults fetches what code has displayed, where that is too large for its result. The
// code has run whatever comes of this.
func (s *server) downloadResults(ctx context.Context, entry *record.Entry, outcome wire.Outcome) {
	key := entry.Key
	var object *events.Object
	move := func(ctx context.Context) (err error) {
		object, err = s.fetch(ctx, key, min(entry.MaxOutput, maxResults))
		return err
	}
	s.beside.run(ctx, key, move, func(err error) error {
		if _, refused := errors.AsType[*wire.Failure](err); err != nil {
			if !refused && entry.Cancel == "" && !store.Refused(err) {
				return fmt.Errorf("download what code displayed: %w", err)
			}
			object = nil
			outcome.Code.OmitResults()
		}
		result := resultOf(entry.Type, &outcome)
		result.ResultsObject = object
		s.inbox.Ended(time.Now(), key, result)
		return nil
	})
}

func executionOf(code *wire.CodeOutcome) events.Execution {
	e := events.Execution{
		ResultsOmitted: code.Omitted, MainResult: code.Main, Error: code.Error, ExecutionCount: code.Count,
		NewContext: code.New, ContextEnded: code.Ended,
	}
	if !code.Download {
		e.Results = []events.Display{}
		_ = json.Unmarshal(code.Results, &e.Results) // The wire has checked any that there are.
	}
	return e
}
