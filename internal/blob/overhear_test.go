package blob

import (
	"bytes"
	"context"
	"io"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
)

// draftByHand publishes chunks of one byte, which is their index.
type draftByHand struct {
	*testing.T
	bucket Bucket
	draft  Draft
}

func newDraftByHand(t *testing.T) draftByHand {
	b, _, _ := newBucket(t)
	require.Eventually(t, func() bool { return len(ears) == 0 }, time.Minute, time.Millisecond)
	return draftByHand{t, b, b.NewWriter("f").Draft}
}

// put stores the chunks from first up to end. Then those that are overheard have arrived.
func (d draftByHand) put(first, end int) {
	for i := first; i < end; i++ {
		chunk := &nats.Msg{Subject: d.bucket.chunkSubject(d.draft.ID), Header: nats.Header{indexHeader: {strconv.Itoa(i)}}, Data: []byte{byte(i)}}
		_, err := d.bucket.Conn.RequestMsgWithContext(d.Context(), chunk)
		require.NoError(d, err)
	}
}

func (d draftByHand) overhear(ctx context.Context) *Reader {
	r, err := d.bucket.Overhear(ctx, session, d.draft)
	require.NoError(d, err)
	return r
}

func (d draftByHand) awaitHeard(r *Reader, n int) {
	require.Eventually(d, func() bool { return len(r.ear.heard) == n }, time.Minute, time.Millisecond)
}

func (d draftByHand) requireNext(r *Reader, first, end int) {
	for i := first; i < end; i++ {
		got := make([]byte, 1)
		_, err := io.ReadFull(r, got)
		require.NoError(d, err)
		require.Equal(d, []byte{byte(i)}, got)
	}
}

func TestAReaderThatKeepsUpFetchesNothing(t *testing.T) {
	d := newDraftByHand(t)
	gets := count(t, d.bucket, "$JS.API.DIRECT.GET.>")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r := d.overhear(ctx)
	for i := range 3 * credit {
		d.put(i, i+1)
		d.awaitHeard(r, 1)
		d.requireNext(r, i, i+1)
	}
	require.Zero(t, gets())
	require.Nil(t, d.overhear(ctx).ear, "one overhears at a time")

	cancel()
	require.Eventually(t, func() bool { return !r.ear.sub.IsValid() && len(ears) == 0 }, time.Minute, time.Millisecond)
}

func TestAReaderFetchesOnlyWhatItDidNotOverhear(t *testing.T) {
	d := newDraftByHand(t)
	const late, end = 3, 3 * credit
	d.put(0, late)
	r := d.overhear(t.Context())
	d.put(late, end)
	d.awaitHeard(r, credit)
	require.Eventually(t, func() bool { return !r.ear.sub.IsValid() }, time.Minute, time.Millisecond, "its credit has run out")
	d.requireNext(r, 0, end)

	// It overhears again: a stray copy, and a chunk that overtakes a lost one.
	d.put(end-1, end+1)
	d.put(end+2, end+3)
	d.put(end+1, end+4)
	d.awaitHeard(r, 6)
	r.EndAt(end + 4)
	rest, err := io.ReadAll(r)
	require.NoError(t, err)
	require.Equal(t, []byte{end, end + 1, end + 2, end + 3}, rest)
}

func TestAnOverheardObjectArrivesWhole(t *testing.T) {
	d := newDraftByHand(t)
	w, content := d.bucket.NewWriter("f"), append(noise(maxWindow), make([]byte, credit*ChunkSize)...)
	w.Compress()
	d.draft = w.Draft
	r, put := d.overhear(t.Context()), make(chan error, 1)
	go func() {
		object, err := w.Put(t.Context(), bytes.NewReader(content))
		r.EndAt(object.Size)
		put <- err
	}()
	got, err := io.ReadAll(r)
	require.NoError(t, <-put)
	require.NoError(t, err)
	require.True(t, bytes.Equal(content, got))
}

func TestAWriterWaitsOnlyAWhileForAReaderThatIsBehind(t *testing.T) {
	for name, c := range map[string]struct {
		reader func(r *Reader, leave func())
		// patience is the writer's, which must run out only for a reader that stands still.
		patience time.Duration
	}{
		"reads":        {func(r *Reader, _ func()) { _, _ = io.Copy(io.Discard, r) }, time.Hour},
		"leaves":       {func(_ *Reader, leave func()) { leave() }, time.Hour},
		"stands still": {func(*Reader, func()) {}, firstPatience},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDraftByHand(t)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			w := d.bucket.NewWriter("f")
			w.Announce(ctx, session, "")
			d.draft = w.Draft
			reading, leave := context.WithCancel(ctx)
			defer leave()
			r := d.overhear(reading)
			require.Eventually(t, func() bool { return w.overhearer.latest.Load() == 0 }, time.Minute, time.Millisecond)
			w.overhearer.patience = c.patience
			d.put(0, lead)

			go c.reader(r, leave)
			w.keepInStep(ctx, lead)
			require.NoError(t, ctx.Err())
			if require.Equal(t, name == "stands still", w.overhearer == nil); w.overhearer != nil {
				require.NotZero(t, w.overhearer.latest.Load(), "it went on with the reader still at the start")
			}
		})
	}
}
