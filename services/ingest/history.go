package ingest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

// A history is put together from what is stored anyway: the logs have what is queued, the ledger
// what was asked, and the output stream the order in which work ended.

const (
	defaultHistory = 50
	maxQueuedShown = 50
	// maxRecalled bounds the results that are read for one page, whether or not they are shown.
	maxRecalled = 2 * api.MaxHistory
)

// recollection is a page of history in the making.
type recollection struct {
	events.History
	store   *store.Store
	address events.Address
	// size is that of the items so far, as JSON.
	size int
}

func (a *answerer) history(ctx context.Context, address events.Address, request api.HistoryRequest) (events.History, error) {
	if request.Limit < 0 || request.Limit > api.MaxHistory {
		return events.History{}, badRequest(fmt.Errorf("limit must be from 1 to %d, not %d", api.MaxHistory, request.Limit))
	}
	session, err := a.store.Record(ctx, address)
	if err != nil {
		return events.History{}, err
	}
	r := recollection{store: a.store, address: address}
	r.Pending, r.Ended, r.Latest = []events.HistoryItem{}, []events.HistoryItem{}, request.After
	// Work moves from the logs to the ledger to the output, so it is looked for in that order.
	if request.Before == 0 {
		if err := r.readPending(ctx, session); err != nil {
			return r.History, err
		}
	}
	if err := r.readEnded(ctx, request); err != nil {
		return r.History, err
	}
	if _, exists := session.Status(address); !exists && len(r.Pending)+len(r.Ended) == 0 {
		return r.History, noSession(address)
	}
	return r.History, nil
}

func (r *recollection) add(to *[]events.HistoryItem, item events.HistoryItem) {
	encoded, _ := api.Marshal(item) // It holds only what was decoded from JSON.
	*to, r.size = append(*to, item), r.size+len(encoded)
}

// addPending leaves half of the page for what has ended.
func (r *recollection) addPending(item events.HistoryItem) {
	if r.MorePending = r.MorePending || r.size > api.MaxPageBytes/2; !r.MorePending && r.pendingIndex(item) < 0 {
		r.add(&r.Pending, item)
	}
}

func (r *recollection) pendingIndex(item events.HistoryItem) int {
	return slices.IndexFunc(r.Pending, func(other events.HistoryItem) bool { return other.ID == item.ID && other.Source == item.Source })
}

func (r *recollection) readPending(ctx context.Context, session *record.Record) error {
	keys := slices.Clone(session.Unfinished)
	for _, stop := range session.Stops {
		keys = append(keys, stop.Key)
	}
	for _, key := range keys {
		entry, err := r.store.Entry(ctx, r.address, key)
		if err != nil {
			return err
		}
		if entry.Exists() && entry.Result == nil && isShown(entry.Type, entry.Passive) {
			r.addPending(itemOf(entry))
		}
	}
	for _, control := range []bool{true, false} {
		cursor := session.Input
		if control {
			cursor = session.Control
		}
		if err := r.readLog(ctx, control, cursor); err != nil {
			return err
		}
	}
	slices.SortStableFunc(r.Pending, func(a, b events.HistoryItem) int { return a.QueuedAt.Compare(b.QueuedAt) })
	return nil
}

// readLog adds what follows the cursor. That is saved late, so some of it has started or ended.
func (r *recollection) readLog(ctx context.Context, control bool, cursor record.Cursor) error {
	log, err := r.store.Log(ctx, control)
	if err != nil {
		return err
	}
	if cursor.Log != log.ID {
		cursor = record.Cursor{}
	}
	// A sleeper's cursor may be far back, and searching from there is slow.
	last, err := log.Last(ctx, r.address)
	if err != nil || last == nil {
		return err
	}
	most, read, readBytes := len(r.Pending)+maxQueuedShown, 0, 0
	for at := cursor.Sequence; at < last.Sequence && !r.MorePending; {
		if len(r.Pending) == most || read == maxReplayed || readBytes > maxReplayedBytes {
			r.MorePending = true
			return nil
		}
		msg, err := log.Next(ctx, r.address, at+1)
		if err != nil || msg == nil {
			return err
		}
		at, read, readBytes = msg.Sequence, read+1, readBytes+len(msg.Data)
		if slices.Contains(cursor.Ahead, at) {
			continue
		}
		if err := r.addStored(ctx, log, msg); err != nil {
			return err
		}
	}
	return nil
}

func (r *recollection) addStored(ctx context.Context, log *store.Log, msg *store.Message) error {
	e, malformed := events.Decode(msg.Header, msg.Data)
	if malformed != nil {
		return nil //nolint:nilerr // It is a dead letter, and no part of the history.
	}
	input := events.Parse(e)
	if !isShown(e.Type(), input.Passive) {
		return nil
	}
	entry, err := r.store.Entry(ctx, r.address, record.WorkKey(e.Source(), e.ID()))
	switch {
	case err != nil:
		return err
	case !entry.Exists(), entry.Rejected() && (entry.Log != log.ID || entry.Cause.Sequence < msg.Sequence):
		actor, err := r.store.ActorOf(ctx, msg)
		if err != nil {
			return err
		}
		r.addPending(events.HistoryItem{
			Type: e.Type(), Source: e.Source(), ID: e.ID(), Actor: actor, Attempt: msg.Sequence, Text: record.Clip(input.Text()),
			Stage: events.StageQueued, QueuedAt: msg.Time.UTC(), Beside: events.Overtakes(input.Request),
		})
	case entry.Result == nil:
		r.addPending(itemOf(entry))
	}
	return nil
}

func (r *recollection) readEnded(ctx context.Context, request api.HistoryRequest) error {
	read, seen := 0, map[string]bool{}
	for msg, err := range r.store.OutputBackwards(ctx, r.address.OutSubject(events.KindResult), request.After, request.Before) {
		if err != nil {
			return err
		}
		if len(r.Ended) == cmp.Or(request.Limit, defaultHistory) || read == maxRecalled || r.size > api.MaxPageBytes {
			r.Next = msg.Sequence + 1
			return nil
		}
		r.Latest, read = max(r.Latest, msg.Sequence), read+1
		item, shown, err := r.ended(ctx, msg)
		if err != nil {
			return err
		}
		// A result may be published twice.
		if key := fmt.Sprint(item.Attempt, record.WorkKey(item.Source, item.ID)); shown && !seen[key] {
			seen[key] = true
			r.add(&r.Ended, item)
			if i := r.pendingIndex(item); i >= 0 && r.Pending[i].Attempt == item.Attempt {
				r.Pending = slices.Delete(r.Pending, i, i+1)
			}
		}
	}
	return nil
}

// ended joins a result to what the ledger has of its event.
func (r *recollection) ended(ctx context.Context, msg *store.Message) (item events.HistoryItem, shown bool, err error) {
	var result events.Result
	e, err := events.Decode(msg.Header, msg.Data)
	if err != nil || api.Unmarshal(e.Data(), &result) != nil {
		return item, false, nil //nolint:nilerr // Whoever else has written to the subject, it is no result.
	}
	cause := events.CauseOf(e)
	entry, err := r.store.Entry(ctx, r.address, record.WorkKey(cause.Source, cause.ID))
	if err != nil {
		return item, false, err
	}
	switch {
	case !entry.Exists() || entry.Cause.Digest != cause.Digest:
	case !isShown(entry.Type, entry.Passive):
		return item, false, nil
	case entry.Cause.Sequence == cause.Sequence:
		item = itemOf(entry)
	case result.Outcome == events.OutcomeRejected:
		item.Type, item.Text = entry.Type, entry.Command
	default:
		// It answers a duplicate.
		return item, false, nil
	}
	item.Source, item.ID, item.Attempt = cause.Source, cause.ID, cause.Sequence
	item.Stage, item.Sequence, item.EndedAt = events.StageEnded, msg.Sequence, e.Time()
	item.Outcome, item.Reason, item.Message, item.ExitCode = result.Outcome, result.Reason, record.Clip(result.Message), result.ExitCode
	item.OutputBytes = result.StdoutBytes + result.StderrBytes
	return item, true, nil
}

func itemOf(entry *record.Entry) events.HistoryItem {
	return events.HistoryItem{
		Type: entry.Type, Source: entry.Cause.Source, ID: entry.Cause.ID, Actor: entry.Actor, Attempt: entry.Cause.Sequence, Text: entry.Command,
		Stage: events.StageRunning, StartedAt: entry.HandedAt, Beside: entry.Background,
	}
}

// isShown leaves out keystrokes and onlookers, which would bury the work.
func isShown(eventType string, passive bool) bool {
	return !passive && eventType != events.TypeProcessInput && eventType != events.TypeProcessList
}
