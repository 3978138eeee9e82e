package tunnel

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// pair returns two streams joined by a carrier that loses the frames from a that lose picks.
func pair(t *testing.T, lose func(n int) bool, onActivity func()) (a, b *Stream) {
	joined, sent := make(chan struct{}), 0
	a = NewStream(Carrier{Send: func(frame []byte) error {
		<-joined
		if sent++; lose == nil || !lose(sent) {
			b.Deliver(frame)
		}
		return nil
	}})
	b = NewStream(Carrier{OnActivity: onActivity, Send: func(frame []byte) error {
		<-joined
		a.Deliver(frame)
		return nil
	}})
	close(joined)
	t.Cleanup(func() { _, _ = a.Close(), b.Close() })
	return a, b
}

func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func send(s *Stream, data []byte) {
	if _, err := s.Write(data); err == nil {
		_ = s.CloseWrite()
	}
}

func TestALostFrameIsAnErrorAndNeverAnEnd(t *testing.T) {
	data := noise(3 * Window)
	for lost := 1; lost <= len(data)/narrowData+1; lost++ {
		synctest.Test(t, func(t *testing.T) {
			a, b := pair(t, func(n int) bool { return n == lost }, nil)
			go send(a, data)
			got, err := io.ReadAll(b)
			require.ErrorContains(t, err, "was lost", "frame %d", lost)
			require.True(t, bytes.HasPrefix(data, got))
			<-a.Context().Done()
		})
	}
}

func TestSilenceEndsAStreamAndBeatsDoNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cut atomic.Bool
		_, b := pair(t, func(int) bool { return cut.Load() }, nil)
		time.Sleep(time.Hour)
		require.NoError(t, b.Err())
		cut.Store(true)
		_, err := io.ReadAll(b)
		require.ErrorIs(t, err, errSilent)
	})
}

func TestAWriterWaitsForItsReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := pair(t, nil, nil)
		data := noise(4 * Window)
		require.NoError(t, a.SetDeadline(time.Now().Add(time.Minute)))
		n, err := a.Write(data)
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		require.Equal(t, Window, n)
		_, err = a.Read(make([]byte, 1))
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)

		require.NoError(t, a.SetDeadline(time.Time{}))
		go send(a, data[n:])
		got, err := io.ReadAll(b)
		require.NoError(t, err)
		require.True(t, bytes.Equal(data, got))
	})
}

func TestCloseIsAnEndOnlyAfterWholeWrites(t *testing.T) {
	for size, want := range map[int]bool{Window: true, Window + 1: false} {
		synctest.Test(t, func(t *testing.T) {
			a, b := pair(t, nil, nil)
			go func() { _, _ = a.Write(noise(size)) }()
			synctest.Wait()
			require.NoError(t, a.Close())
			got, err := io.ReadAll(b)
			assert.Len(t, got, Window)
			assert.Equal(t, want, err == nil, "%d bytes: %v", size, err)
			_, err = b.Write([]byte("x"))
			assert.Error(t, err)
			_, err = a.Read(got)
			assert.ErrorIs(t, err, net.ErrClosed)
		})
	}
}

func TestOnlyDataAndHoldsAreActivity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var heard atomic.Int32
		a, _ := pair(t, nil, func() { heard.Add(1) })
		during := func() int32 {
			time.Sleep(4*BeatInterval + time.Millisecond)
			return heard.Swap(0)
		}
		assert.Zero(t, during())
		_, _ = a.Write([]byte("x"))
		assert.EqualValues(t, 1, during())
		release := a.Hold()
		assert.EqualValues(t, 4, during())
		release()
		assert.Zero(t, during())
	})
}

func frame(kind byte, number uint32, body []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{kind}, number), body...)
}

func TestBadFramesEndTheStream(t *testing.T) {
	for name, frames := range map[string][][]byte{
		"short":            {{kindData}},
		"unknown kind":     {frame(99, 0, nil)},
		"past the window":  {frame(kindData, 0, noise(Window)), frame(kindData, 1, noise(1))},
		"after the finish": {frame(kindFinish, 0, nil), frame(kindData, 1, noise(1))},
		"unearned credit":  {frame(kindCredit, 0, []byte{0, 0, 0, 1})},
		"short credit":     {frame(kindCredit, 0, []byte{0})},
		"garbled reset":    {frame(kindReset, 0, []byte("{"))},
	} {
		s := NewStream(Carrier{Send: func([]byte) error { return nil }})
		for _, f := range frames {
			require.NoError(t, s.Err(), name)
			s.Deliver(f)
		}
		assert.ErrorContains(t, s.Err(), "broke the tunnel protocol", name)
	}
}

func TestSplicePassesOnHalfClosesAndErrors(t *testing.T) {
	spliced := func(t *testing.T) (client, server *Stream, done chan struct{}) {
		client, near := pair(t, nil, nil)
		far, server := pair(t, nil, nil)
		done = make(chan struct{})
		go func() {
			defer close(done)
			Splice(near, far)
		}()
		return client, server, done
	}
	data := noise(5 * Window)
	synctest.Test(t, func(t *testing.T) {
		client, server, done := spliced(t)
		go send(client, data)
		got, err := io.ReadAll(server)
		require.NoError(t, err)
		time.Sleep(time.Hour)
		go func() {
			_, _ = server.Write(got)
			_ = server.Close()
		}()
		got, err = io.ReadAll(client)
		require.NoError(t, err)
		require.True(t, bytes.Equal(data, got))
		<-done
	})
	synctest.Test(t, func(t *testing.T) {
		client, server, done := spliced(t)
		_, _ = server.Write([]byte("part"))
		server.Abort(Errorf(Taken, "why"))
		got, err := io.ReadAll(client)
		require.Equal(t, "part", string(got))
		require.Equal(t, &Error{Code: Taken, Message: "why"}, err)
		<-done
	})
	synctest.Test(t, func(t *testing.T) {
		// A client that has gone leaves nothing behind, though the server never reads.
		client, server, done := spliced(t)
		_, _ = client.Write(data[:2*Window])
		require.NoError(t, client.Close())
		<-done
		_, err := io.ReadAll(server)
		require.Error(t, err)
	})
}

// linked returns a link whose runner sends as many bytes as an order's port says.
func linked(t *testing.T) (*Link, net.Conn) {
	worker, runner := net.Pipe()
	go func() {
		magic := make([]byte, len(Magic))
		_, _ = io.ReadFull(runner, magic)
		assert.Equal(t, Magic, string(magic))
		_ = ServeLink(t.Context(), runner, func(s *Stream, order Order) {
			s.Accept()
			send(s, noise(order.Port))
		})
	}()
	return DialLink(t.Context(), worker), runner
}

func TestASlowReaderHoldsUpNoOtherStream(t *testing.T) {
	link, runner := linked(t)
	order := Order{Request: Request{Port: 8 * Window}}
	slow, err := link.Open(t.Context(), order, nil)
	require.NoError(t, err)
	fast, err := link.Open(t.Context(), order, nil)
	require.NoError(t, err)
	got, err := io.ReadAll(fast)
	require.NoError(t, err)
	require.True(t, bytes.Equal(noise(order.Port), got))

	require.NoError(t, runner.Close())
	<-slow.Context().Done()
	got, err = io.ReadAll(slow)
	require.ErrorContains(t, err, "between the worker and the sandbox")
	require.LessOrEqual(t, len(got), Window)
}

func TestAWorkerEndsALinkToABadRunner(t *testing.T) {
	packet := func(id, size uint32, body string) []byte {
		return append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, id), size), body...)
	}
	for want, says := range map[string][]byte{
		"a packet of":        packet(1, 1<<30, ""),
		"cannot open stream": packet(opens|7, 2, "{}"),
		"has gone silent":    packet(1, 100, "dripped"),
	} {
		synctest.Test(t, func(t *testing.T) {
			worker, runner := net.Pipe()
			link := DialLink(context.Background(), worker)
			_, err := runner.Write(says)
			require.NoError(t, err)
			_, err = io.ReadAll(runner)
			require.NoError(t, err, "the worker closes the connection")
			require.ErrorContains(t, link.Err(), want)
		})
	}
}

func TestValidate(t *testing.T) {
	terminal := func(name string) *Terminal { return &Terminal{Name: name, Holder: "h"} }
	assert.NoError(t, Request{Version: Version, Port: 65535}.Validate())
	assert.NoError(t, Request{Version: Version, Terminal: terminal("a-B_1")}.Validate())
	for want, r := range map[string]Request{
		"version":   {Version: Version + 1, Port: 1},
		"not 0":     {Version: Version},
		"not 65536": {Version: Version, Port: 65536},
		"wait":      {Version: Version, Port: 1, Wait: time.Hour},
		"not both":  {Version: Version, Port: 1, Terminal: terminal("a")},
		`"a.b"`:     {Version: Version, Terminal: terminal("a.b")},
		"holder":    {Version: Version, Terminal: &Terminal{Name: "a"}},
	} {
		assert.ErrorContains(t, r.Validate(), want)
		assert.Equal(t, Invalid, CodeOf(r.Validate()))
	}
}
