package wire

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/policy"
)

// offerSetup returns what the runner was given, or why it refused.
func offerSetup(t *testing.T, setup Setup) (given Setup, err error) {
	ours, theirs := net.Pipe()
	served := make(chan error)
	go func() {
		served <- Serve(t.Context(), theirs, func(h Hello) (Attachment, Welcome, error) {
			given = h.Setup
			return newFake().accept(h)
		})
	}()
	c, _, err := Attach(t.Context(), ours, Hello{Owner: "o", Setup: setup})
	if err == nil {
		_ = c.Close()
	}
	<-served
	return given, err
}

func TestSetupArrivesWholeOrIsRefused(t *testing.T) {
	require.Equal(t, testSetup, must(offerSetup(t, testSetup)))
	for want, setup := range map[string]Setup{
		"telepathy":            {Harness: &Harness{Kind: "telepathy", Argv: []string{"a"}}},
		"command.* incomplete": {Harness: &Harness{Kind: HarnessCommand}},
		"http.* incomplete":    {Harness: &Harness{Kind: HarnessHTTP, Port: 1 << 16, Path: "/", ReadyTimeout: 1}},
		"a plain name":         {Servers: []Server{{Name: "../web", Argv: []string{"a"}}}},
		"and a command":        {Servers: []Server{{Name: "web"}}},
		"must not be negative": {EventRate: -1},
		"is not a port":        {Policy: policy.Policy{Ports: policy.Rule{Deny: []string{"http"}}}},
	} {
		given, err := offerSetup(t, setup)
		require.Regexp(t, want, err)
		require.Zero(t, given)
	}
}

func TestTurnArrivesWholeOrIsRefused(t *testing.T) {
	f, received := newFake(), make(chan Work, 1)
	f.start = func(_ context.Context, w Work) error { received <- w; return nil }
	c := attachFake(t, f)
	turn := Turn{Event: []byte(testEvent), Env: map[string]string{"A": "b"}, Timeout: 2, MaxOutput: 3}
	require.NoError(t, c.Start(t.Context(), Work{Key: testKey, Turn: &turn}))
	require.Equal(t, turn, *(<-received).Turn)
	for _, w := range []Work{{Turn: &Turn{}}, {Turn: &Turn{Event: turn.Event, Timeout: -1}}, {Turn: &turn, Exec: testWork.Exec}} {
		w.Key = testKey
		requireFailure(t, "invalid_work", c.Start(t.Context(), w))
	}
}
