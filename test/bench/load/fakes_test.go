//go:build linux && !cluster

package load

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// fake is a session whose runner has been replaced.
type fake struct {
	*heavy
	// says is what its failure has to say. If it is empty, the session is closed while it still tries.
	says string
}

// startFakes gives each way of misbehaving a session.
func startFakes(t *testing.T, stack *harness.Stack) (fakes []fake) {
	const welcome = `{"version":%d,"welcome":{"journal":"fake"}}`
	for name, kind := range map[string]struct {
		serve func(net.Conn)
		says  string
	}{
		"garbage":          {babble(nil), "which is not the runner protocol"},
		"huge-greeting":    {babble([]byte("lullwake\xff\xff\xff\xff")), "a frame of 4294967295 bytes, where the limit is"},
		"newer":            {babble(greeting(fmt.Sprintf(welcome, 99))), "the runner chose 99, and this worker speaks"},
		"garbage-later":    {babble(greeting(fmt.Sprintf(welcome, 1))), "protocol violation"},
		"huge-record":      {serveHugeRecords, "bytes, where the limit is"},
		"garbage-for-ever": {babble(greeting(fmt.Sprintf(welcome, 1))), ""},
	} {
		h := newHeavy(t, stack.Conn, name)
		open := &events.SessionOpen{Profile: "brief"}
		if kind.says == "" {
			open.Profile = "default"
		}
		h.ok(h.Send(open))
		h.await("a sandbox", func(now tally) bool { return now.state.Sandbox != "" })
		stack.ReplaceRunner(t, h.tally().state.Sandbox, kind.serve)
		// A new env takes a new attachment.
		h.ok(h.Send(&events.SessionOpen{Env: map[string]string{"ATTACH": "again"}}))
		fakes = append(fakes, fake{h, kind.says})
	}
	return fakes
}

func (f fake) check() {
	if f.says != "" {
		f.await("its failure", func(now tally) bool { return now.state.State == events.StateFailed })
		require.Contains(f.t, f.tally().state.Message, f.says)
	}
	f.t.Logf("%s: %q; closed in %s", f.Address, f.tally().state.Message, f.forceClose())
}

func greeting(message string) []byte {
	b := binary.BigEndian.AppendUint32([]byte("lullwake"), uint32(len(message)+4))
	return append(binary.BigEndian.AppendUint32(b, uint32(len(message))), message...)
}

// babble sends a start, and then noise for as long as anyone listens.
func babble(start []byte) func(net.Conn) {
	return func(conn net.Conn) {
		defer conn.Close()
		go func() { _, _ = io.Copy(io.Discard, conn) }()
		_, _ = conn.Write(start)
		_, _ = io.Copy(conn, rand.NewChaCha8([32]byte{}))
	}
}

type hugeRecords struct{ wire.Attachment }

func (hugeRecords) Superseded() <-chan struct{} { return nil }
func (hugeRecords) Ack(uint64) error            { return nil }

func (hugeRecords) Next(_ context.Context, after uint64) (wire.OutboxItem, error) {
	return wire.OutboxItem{Offset: after + 1, Event: make([]byte, 16<<20)}, nil
}

func serveHugeRecords(conn net.Conn) {
	// The worker's end is the one under test.
	_ = wire.Serve(context.Background(), conn, func(wire.Hello) (wire.Attachment, wire.Welcome, error) {
		return hugeRecords{}, wire.Welcome{Journal: "fake"}, nil
	})
}
