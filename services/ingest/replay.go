package ingest

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	maxReplayWait = 30 * time.Second
	// maxReplayed and maxReplayedBytes bound what is read for one page, whether or not it matches.
	maxReplayed      = 1000
	maxReplayedBytes = 16 << 20
)

func (a *answerer) replay(ctx context.Context, address events.Address, request api.ReplayRequest) (api.ReplayPage, error) {
	page := api.ReplayPage{Events: []api.StoredEvent{}, Next: request.After}
	subject := address.OutFilter()
	switch request.Kind {
	case "":
	case events.KindState, events.KindOutput, events.KindResult, events.KindAgent:
		subject = address.OutSubject(request.Kind)
	default:
		return page, badRequest(fmt.Errorf("unknown kind %.40q: use state, output, result or agent", request.Kind))
	}
	if request.Last < 0 || request.Last > maxReplayed {
		return page, badRequest(fmt.Errorf("last must be from 0 to %d, not %d", maxReplayed, request.Last))
	}

	// Listening starts before the first read, so that nothing can slip in between.
	stored := make(chan struct{}, 1)
	if request.Wait > 0 {
		stop, err := a.store.OnOutput(subject, func() {
			select {
			case stored <- struct{}{}:
			default:
			}
		})
		if err != nil {
			return page, err
		}
		defer stop()
	}
	if request.FromNow {
		end, err := a.store.OutputEnd(ctx)
		if err != nil {
			return page, err
		}
		page.Next = end
	}
	if request.Last > 0 {
		after, err := a.store.OutputTail(ctx, subject, request.Last)
		if err != nil {
			return page, err
		}
		page.Next = max(page.Next, after)
	}

	waited := time.After(min(time.Duration(request.Wait), maxReplayWait))
	for {
		if err := a.fill(ctx, &page, address, subject, request.Work); err != nil || len(page.Events) > 0 || page.More {
			return page, err
		}
		select {
		case <-stored:
		case <-waited:
			return page, nil
		case <-ctx.Done():
			return page, nil
		}
	}
}

// fill adds to the page what is stored after page.Next.
func (a *answerer) fill(ctx context.Context, page *api.ReplayPage, address events.Address, subject string, work *api.Work) error {
	if work != nil {
		// The ledger knows where the answers start, which saves reading the session's past.
		entry, err := a.store.Entry(ctx, address, store.WorkKey(work.Source, work.ID))
		if err != nil || !entry.Exists() {
			return err
		}
		page.Next = max(page.Next, entry.OutputAfter)
	}
	size, readBytes := 0, 0
	for read := 0; read < maxReplayed && readBytes < maxReplayedBytes; read++ {
		msg, err := a.store.NextOutput(ctx, subject, page.Next+1)
		if err != nil || msg == nil {
			return err
		}
		readBytes += len(msg.Data)
		if answers(msg.Data, work) {
			if size += len(msg.Data); size > maxPageBytes && len(page.Events) > 0 {
				break
			}
			page.Events = append(page.Events, api.StoredEvent{Sequence: msg.Sequence, Event: msg.Data})
		}
		page.Next = msg.Sequence
	}
	page.More = true
	return nil
}

// answers reports whether data is an event that answers work. Every event answers nil.
func answers(data []byte, work *api.Work) bool {
	if work == nil {
		return json.Valid(data)
	}
	var cause struct {
		ID     string `json:"causationid"`
		Source string `json:"causationsource"`
	}
	return json.Unmarshal(data, &cause) == nil && cause.ID == work.ID && cause.Source == work.Source
}
