package ingest

import (
	"context"
	"fmt"
	"time"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/session/record"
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

	if request.MustExist && request.Work != nil {
		if err := a.checkSent(ctx, address, *request.Work); err != nil {
			return page, err
		}
	}

	// Listening starts before the first read, so that nothing can slip in between.
	stored := make(await.Flag, 1)
	if request.Wait > 0 {
		stop, err := a.store.OnOutput(subject, stored.Raise)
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
		// Who has had a page before has had the result too, and may be waiting for more.
		if page.Settled != nil && request.After == 0 {
			return page, nil
		}
		select {
		case <-stored:
		case <-waited:
			if request.Wait > 0 {
				return page, a.rewind(ctx, &page)
			}
			return page, nil
		case <-ctx.Done():
			return page, nil
		}
	}
}

// rewind starts a reader afresh whose place is past the end, as it is when NATS has lost all it had.
func (a *answerer) rewind(ctx context.Context, page *api.ReplayPage) error {
	end, err := a.store.OutputEnd(ctx)
	if err == nil && page.Next > end {
		page.Next = 0
	}
	return err
}

// fill adds to the page what is stored after page.Next.
func (a *answerer) fill(ctx context.Context, page *api.ReplayPage, address events.Address, subject string, work *api.Work) error {
	if work == nil {
		return a.read(ctx, page, subject, nil)
	}
	// The ledger knows where the answers start, which saves reading the session's past.
	entry, err := a.store.Entry(ctx, address, record.WorkKey(work.Source, work.ID))
	if err != nil || !entry.Exists() {
		return err
	}
	page.Next, page.Settled = max(page.Next, entry.OutputAfter), nil
	if err := a.read(ctx, page, subject, work); err != nil || len(page.Events) > 0 || page.More || entry.Result == nil {
		return err
	}
	// The entry was read first, so all the output that there ever was had been stored by then.
	result, err := entry.ResultEvent(address, entry.Cause)
	if err == nil {
		page.Settled, err = events.Encode(result)
	}
	return err
}

func (a *answerer) read(ctx context.Context, page *api.ReplayPage, subject string, work *api.Work) error {
	size, readBytes := 0, 0
	for read := 0; read < maxReplayed && readBytes < maxReplayedBytes; read++ {
		msg, err := a.store.NextOutput(ctx, subject, page.Next+1)
		if err != nil || msg == nil {
			return err
		}
		readBytes += len(msg.Data)
		if answers(msg.Data, work) {
			if size += len(msg.Data); size > api.MaxPageBytes && len(page.Events) > 0 {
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
		return api.Unmarshal(data, &struct{}{}) == nil
	}
	var cause struct {
		ID     string `json:"causationid"`
		Source string `json:"causationsource"`
	}
	return api.Unmarshal(data, &cause) == nil && cause.ID == work.ID && cause.Source == work.Source
}
