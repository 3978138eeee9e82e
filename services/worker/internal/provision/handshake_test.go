package provision

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/testkit/natstest"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// sidecar plays the broker too, and may tell the worker something other than what it stored.
type sidecar struct {
	sandbox.Provider
	t       *testing.T
	store   *store.Store
	attests bool
	says    string
}

func (s *sidecar) Dial(ctx context.Context, _ sandbox.Endpoint) (io.ReadWriteCloser, error) {
	ours, theirs := net.Pipe()
	go func() {
		defer ours.Close()
		assert.NoError(s.t, json.NewDecoder(ours).Decode(new(identity.Delivery)))
		if epoch, err := s.store.Identity(ctx, address); assert.NoError(s.t, err) && s.attests {
			epoch.LeaseUntil = time.Now().Add(time.Hour)
			assert.NoError(s.t, s.store.SaveIdentity(ctx, address, epoch))
		}
		assert.NoError(s.t, json.NewEncoder(ours).Encode(identity.Receipt{Error: s.says}))
	}()
	return theirs, nil
}

func newHandshake(t *testing.T) (handshake, *sidecar) {
	conn := natstest.New(t)
	streams, err := store.Setup(t.Context(), conn, store.DefaultSettings())
	require.NoError(t, err)
	pod := &sidecar{t: t, store: streams}
	return handshake{Egress: &complete, Store: streams, Provider: pod, Address: address, Sandbox: sandbox.Status{PodUID: "new"}, Fence: 2}, pod
}

func TestAnEpochCountsOnlyIfStoreAndSidecarAgree(t *testing.T) {
	h, pod := newHandshake(t)
	var first, second *notLiveError
	_, err := h.Attempt(t.Context())
	require.ErrorAs(t, err, &first)

	pod.attests, pod.says = true, "the broker's answer was lost"
	_, err = h.Attempt(t.Context())
	require.ErrorAs(t, err, &second)
	require.ErrorContains(t, err, pod.says)
	require.True(t, first.Since.Equal(second.Since), "the wait goes on across attempts")
	lease, err := h.Lease(t.Context())
	require.NoError(t, err)
	require.Zero(t, lease)
}

func TestAnEarlierTaskLeavesALaterEpochAlone(t *testing.T) {
	h, pod := newHandshake(t)
	pod.attests = true
	granted, err := h.Attempt(t.Context())
	require.NoError(t, err)

	stalled := h
	stalled.Sandbox.PodUID, stalled.Fence = "old", 1
	_, err = stalled.Attempt(t.Context())
	require.ErrorIs(t, err, sandbox.ErrStale)
	lease, err := h.Lease(t.Context())
	require.NoError(t, err)
	require.True(t, !granted.IsZero() && granted.Equal(lease))
}
