package store

import (
	"bytes"
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

// lossy loses JetStream requests without a word, as a leader does that dies with them.
type lossy struct {
	net.Conn
	// marker picks the writes to lose.
	marker atomic.Pointer[string]
}

func (l *lossy) Dial(network, address string) (_ net.Conn, err error) {
	l.Conn, err = new(net.Dialer).DialContext(context.Background(), network, address)
	return l, err
}

func (l *lossy) Write(p []byte) (int, error) {
	if marker := l.marker.Load(); marker != nil && bytes.Contains(p, []byte(*marker)) {
		p = bytes.ReplaceAll(p, []byte("PUB $"), []byte("PUB _"))
	}
	return l.Conn.Write(p)
}

func TestALostRequestFailsBeforeItsCallersDeadline(t *testing.T) {
	t.Parallel()
	put := func(ctx context.Context, s *Store) error {
		_, err := s.PutObject(ctx, "t", "new", strings.NewReader("content"))
		return err
	}
	for name, c := range map[string]struct {
		marker string
		call   func(context.Context, *Store) error
	}{
		"the list of records": {"subjects_filter", func(ctx context.Context, s *Store) error {
			_, err := s.Recorded(ctx)
			return err
		}},
		"a quota's line": {"subjects_filter", func(ctx context.Context, s *Store) error {
			_, err := (&Ticket{store: s, line: AwakeLine, address: address}).Ahead(ctx)
			return err
		}},
		"the list of streams": {"STREAM.LIST", func(ctx context.Context, s *Store) error {
			_, err := s.OutdatedObjects(ctx)
			return err
		}},
		"an object's entry, to read it": {".M.", func(ctx context.Context, s *Store) error {
			_, err := s.OpenObject(ctx, "t", events.Object{Name: "old"})
			return err
		}},
		"an object's entry, to replace it": {".M.", put},
		"an object's chunk":                {"PUB $O.", put},
	} {
		t.Run(name, func(t *testing.T) {
			var network lossy
			conn, err := nats.Connect(connect(t).ConnectedUrl(), nats.SetCustomDialer(&network), nats.NoReconnect())
			require.NoError(t, err)
			defer conn.Close()
			// With no subscriber, the server would say at once that nobody is there.
			for _, void := range []string{"_JS.>", "_O.>"} {
				_, err = conn.Subscribe(void, func(*nats.Msg) {})
				require.NoError(t, err)
			}
			s, err := Setup(t.Context(), conn, DefaultSettings())
			require.NoError(t, err)
			require.NoError(t, s.EnsureObjects(t.Context(), "t"))

			// Like an activity's, this context has a distant deadline.
			ctx, cancel := context.WithTimeout(t.Context(), 12*requestTimeout)
			defer cancel()
			network.marker.Store(&c.marker)
			err = c.call(ctx, s)
			require.NoError(t, ctx.Err(), "the call waited out its caller's deadline")
			require.Error(t, err)
			require.Regexp(t, "deadline exceeded|timeout", err.Error())
		})
	}
}
