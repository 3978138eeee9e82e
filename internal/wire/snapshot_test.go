package wire

import (
	"context"
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/testkit/chunks"
)

func packetOf(kind byte, body []byte) []byte {
	return append(appendPacketHeader(nil, kind, len(body)), body...)
}

func TestViolationsInATransferEndTheAttachment(t *testing.T) {
	id, done := make([]byte, idSize), frames(&reply{})
	transfer := func(packets []byte, restoring bool) error {
		c, _, err := Attach(t.Context(), script{answer: goodAnswer, reply: slices.Concat(packets, done)}.dial(), testHello)
		require.NoError(t, err)
		defer c.Close()
		if c.version = 2; restoring {
			return c.Restore(t.Context(), "", Restore{}, chunks.New(), nil)
		}
		_, err = c.Capture(t.Context(), "", Capture{}, snapshot.Discard{}, nil)
		return err
	}
	root := packetOf(packetRoot, id)
	require.NoError(t, transfer(root, false))
	require.NoError(t, transfer(nil, true))
	require.ErrorIs(t, transfer(nil, false), ErrViolation, "no root")
	require.ErrorIs(t, transfer(root, true), ErrViolation, "a root in a restore")
	require.ErrorIs(t, transfer(packetOf(packetWant, id[1:]), true), ErrViolation, "half an id")
	for name, packets := range map[string][]byte{
		"a huge packet":       appendPacketHeader(nil, packetChunk, maxPacket+1),
		"an unknown kind":     packetOf('?', id),
		"a want in a capture": packetOf(packetWant, id),
		"an empty offer":      packetOf(packetOffer, nil),
		"a long offer":        packetOf(packetOffer, slices.Repeat(id, snapshot.MaxBatch+1)),
		"an empty chunk":      packetOf(packetChunk, id),
		"two roots":           root,
		"progress backwards":  packetOf(packetProgress, []byte(`{"size":-1}`)),
	} {
		require.ErrorIs(t, transfer(slices.Concat(packets, root), false), ErrViolation, name)
	}
}

// fetcher is a runner whose restore asks for many batches at once.
type fetcher struct {
	*fake
	Snapshots
	batches [][]snapshot.ID
}

func (f fetcher) Restore(ctx context.Context, _ string, _ Restore, store Store) error {
	store.Report(snapshot.Progress{Files: 7})
	var group errgroup.Group
	for _, ids := range f.batches {
		group.Go(func() error {
			return store.Fetch(ctx, ids, func(encoded []byte) error {
				_, err := snapshot.Decode(nil, ids[0], encoded)
				ids = ids[1:]
				return err
			})
		})
	}
	return group.Wait()
}

func TestFetchesThatOverlapEachGetTheirOwnChunks(t *testing.T) {
	store, runner := chunks.New(), fetcher{fake: newFake(), batches: make([][]snapshot.ID, 20)}
	for i := range 2000 {
		runner.batches[i%20] = append(runner.batches[i%20], store.Add(fmt.Append(nil, i)))
	}
	ours, theirs := net.Pipe()
	go func() {
		_ = Serve(t.Context(), theirs, func(Hello) (Attachment, Welcome, error) { return runner, testWelcome, nil })
	}()
	c, _, err := Attach(t.Context(), ours, testHello)
	require.NoError(t, err)
	defer c.Close()
	var seen snapshot.Progress
	require.NoError(t, c.Restore(t.Context(), "", Restore{}, store, func(p snapshot.Progress) { seen = p }))
	require.EqualValues(t, 7, seen.Files)

	store.Set(runner.batches[10][50], nil)
	require.ErrorIs(t, c.Restore(t.Context(), "", Restore{}, store, nil), snapshot.ErrMissing)
	require.NoError(t, c.Err())
}
