package store

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSandboxesMayMoveOnlyWhileNoSessionIsOpen(t *testing.T) {
	s, _ := setUp(t)
	ctx := t.Context()
	require.NoError(t, s.Enrol(ctx, Installation{Sandboxes: "here"}))
	require.NoError(t, s.Enrol(ctx, Installation{Sandboxes: "there"}))
	_, err := s.Join(ctx, OpenLine, address)
	require.NoError(t, err)

	require.ErrorContains(t, s.Enrol(ctx, Installation{Sandboxes: "here"}), "t/s are open with there")
	require.NoError(t, s.Enrol(ctx, Installation{Sandboxes: "there", HasProfileFile: true}))
	require.ErrorContains(t, s.Enrol(ctx, Installation{Sandboxes: "there"}), "give --config")
}
