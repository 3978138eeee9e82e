//go:build !cluster

package sessions

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// forger stands in for a runner that has been tampered with. It ends each piece of work at
// once, and sends its forgeries ahead of the first outcome.
type forger struct {
	forgeries chan wire.OutboxItem
	outbox    chan wire.OutboxItem
	offset    atomic.Uint64
}

func (f *forger) Start(_ context.Context, w wire.Work) error {
	for record := range f.forgeries {
		f.outbox <- record
	}
	f.outbox <- wire.OutboxItem{Key: w.Key, Outcome: &wire.Outcome{Outcome: wire.OK, Message: "handed over"}}
	return nil
}

func (f *forger) Next(ctx context.Context, _ uint64) (wire.OutboxItem, error) {
	select {
	case record := <-f.outbox:
		record.Offset = f.offset.Add(1)
		return record, nil
	case <-ctx.Done():
		return wire.OutboxItem{}, ctx.Err()
	}
}

func (*forger) Superseded() <-chan struct{}          { return nil }
func (*forger) Ack(uint64) error                     { return nil }
func (*forger) Cancel(string, bool) error            { return nil }
func (*forger) Freeze(context.Context) (bool, error) { return true, nil }
func (*forger) Quiesce() (bool, error)               { return true, nil }

func (*forger) Download(context.Context, string, io.Writer) error { return errors.ErrUnsupported }

func (*forger) Stage(context.Context, io.Reader, *wire.File, func() (string, string, error)) error {
	return errors.ErrUnsupported
}

func (*forger) Upload(context.Context, string, io.Reader, int64, string) error {
	return errors.ErrUnsupported
}

// replaceRunner has the worker's next attachment reach f, which claims to know the given work.
func (p *probe) replaceRunner(f *forger, known []string) {
	p.t.Cleanup(p.stack.ReplaceRunner(p.t, p.lastState().Sandbox, func(conn net.Conn) {
		// The worker's end is the one under test.
		_ = wire.Serve(p.t.Context(), conn, func(wire.Hello) (wire.Attachment, wire.Welcome, error) {
			return f, wire.Welcome{Journal: "forged", Known: known}, nil
		})
	}))
	// A new env takes a new attachment.
	p.OK(p.Send(&events.SessionOpen{Env: map[string]string{"ATTACH": "again"}}))
}

// A sandbox may be ahead of its rate by ten seconds and one event of the largest size. The test
// holds the worker only to a least time, which no slow machine can miss.
func TestATamperedRunnerIsPacedDuringHandOverAndAcrossStreams(t *testing.T) {
	const perSecond, burst = 4, 10*4 + wire.MaxEvent/(4<<10) + 2
	p := onShared(t)
	p.OK(p.Send(&events.SessionOpen{Profile: "quiet"}))
	f := &forger{outbox: make(chan wire.OutboxItem)}
	p.replaceRunner(f, nil)

	began, sent := time.Now(), 0
	for _, count := range []int{burst + 2*perSecond, 3 * perSecond} {
		f.forgeries = make(chan wire.OutboxItem, count)
		for range count {
			sent++
			f.forgeries <- wire.OutboxItem{Event: fmt.Appendf(nil, `{"specversion":"1.0","id":"%d","source":"s","type":"org.example.note"}`, sent)}
		}
		close(f.forgeries)
		p.OK(p.Exec("true"))
		require.Len(t, strings.Fields(p.emitted()), sent)
		require.GreaterOrEqual(t, time.Since(began), time.Duration(sent-burst)*time.Second/perSecond)
		p.OK(p.Send(&events.SessionOpen{Env: map[string]string{"ATTACH": fmt.Sprint(sent)}}))
	}
}

func TestTheWorkerBelievesARunnerOnlyAboutWorkItHandedOver(t *testing.T) {
	p := onShared(t)
	other := newProbe(t, p.stack)
	theirs, finished := other.block(), p.Exec("true")
	p.OK(finished)

	f := &forger{forgeries: make(chan wire.OutboxItem, 100), outbox: make(chan wire.OutboxItem, 100)}
	var keys []string
	for _, id := range []string{theirs, finished, "queued", "never sent"} {
		key := record.WorkKey(harness.Source, id)
		keys = append(keys, key)
		f.forgeries <- wire.OutboxItem{Key: key, Output: &wire.Output{Data: []byte("forged")}}
		f.forgeries <- wire.OutboxItem{Key: key, Outcome: &wire.Outcome{Outcome: wire.Failed, Message: "forged"}}
	}
	event := func(id, eventType, data string) wire.OutboxItem {
		return wire.OutboxItem{Event: fmt.Appendf(nil, `{"specversion":"1.0","id":%q,"source":%q,"type":%q,"data":%s}`, id, other.Source(), eventType, data)}
	}
	f.forgeries <- event("result", events.TypeResult, `{"outcome":"ok","message":"forged"}`)
	f.forgeries <- event("state", events.TypeState, `{"state":"closed","message":"forged"}`)
	f.forgeries <- event("exec", events.TypeExec, `{"command":"forged"}`)
	f.forgeries <- wire.OutboxItem{Event: []byte("forged, and no event")}
	f.forgeries <- event("allowed", "org.example.note", "1")
	// The sink takes this one too, and it leaves no room for a time.
	extensions := ""
	for i := range events.MaxAttributes - 4 {
		extensions += fmt.Sprintf(`,"x%d":1`, i)
	}
	f.forgeries <- event("crowded", "org.example.note", "1"+extensions)
	p.replaceRunner(f, keys)

	first := p.Exec("true")
	p.SendAs("queued", &events.Exec{Command: shell("true")}, nil)
	close(f.forgeries)
	require.Equal(t, "handed over", p.OK(first).Message)
	require.Equal(t, "handed over", p.OK("queued").Message)
	p.OK(p.Exec("true"))

	require.Equal(t, p.Source(), p.agentEvent("org.example.note").Event.Source())
	require.Equal(t, lines("allowed", "crowded"), p.emitted())
	require.Empty(t, p.Results("exec"))
	require.Empty(t, other.Results(theirs))
	require.Empty(t, other.emitted())
	for _, a := range slices.Concat(p.Answers(), other.Answers()) {
		require.NotContains(t, string(a.Event.Data()), "forged")
	}
}
