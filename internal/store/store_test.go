package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/testkit/natstest"
	"github.com/lullwake/lullwake/pkg/events"
)

var address = events.Address{Tenant: "t", Session: "s"}

// briefly ends a wait that would otherwise last for ever.
func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func connect(t *testing.T) *nats.Conn { return connectTo(t, "") }

func connectTo(t *testing.T, config string) *nats.Conn {
	t.Parallel()
	return natstest.Connect(t, natstest.Start(t, config))
}

func setUp(t *testing.T) (*Store, *Log) {
	s, err := Setup(t.Context(), connect(t), DefaultSettings())
	require.NoError(t, err)
	log, err := s.Log(t.Context(), false)
	require.NoError(t, err)
	return s, log
}

func send(t *testing.T, s *Store, subject string, header nats.Header) uint64 {
	sequence, err := s.publish(t.Context(), &nats.Msg{Subject: subject, Header: header, Data: []byte("body")})
	require.NoError(t, err)
	return sequence
}

func TestAProducerCannotForgeAnAnnouncement(t *testing.T) {
	s, log := setUp(t)
	first := send(t, s, address.InSubject(), nil)
	send(t, s, "lullwake.in.t.other", nil)
	announced := make(chan Stored, 2)
	stop, err := log.OnStored(address, func(stored Stored) { announced <- stored })
	require.NoError(t, err)
	defer stop()
	second := send(t, s, address.InSubject(), nats.Header{"Nats-Sequence": {"999"}, "Nats-Last-Sequence": {"0"}})
	require.Equal(t, Stored{Sequence: second, Previous: first}, <-announced)
}

func TestAnAnnouncementBringsOnlyACopyThatHasTheServersHeaders(t *testing.T) {
	s, log := setUp(t)
	announced := make(chan Stored, 3)
	stop, err := log.OnStored(address, func(stored Stored) { announced <- stored })
	require.NoError(t, err)
	defer stop()

	header := nats.Header{}
	api.AddCopy(header, []byte("body"))
	stored, err := log.Next(t.Context(), address, send(t, s, address.InSubject(), header))
	require.NoError(t, err)
	copied := (<-announced).Message
	require.NotNil(t, copied)
	copied.Header = stored.Header
	require.Equal(t, stored, copied)

	api.AddCopy(header, []byte("another"))
	send(t, s, address.InSubject(), header)
	require.Nil(t, (<-announced).Message)

	raw, err := net.Dial("tcp", s.conn.ConnectedAddr())
	require.NoError(t, err)
	defer raw.Close()
	const hiding = "NATS/1.0\r\nLullwake-Copy: Ym9keQ\r\nNats-Sequence: 999\r\nNats-Msg-Size: 4\r\nNats-Time-Stamp: 2030-01-02T03:04:05Z\r\n\r\n\r\n"
	_, err = fmt.Fprintf(raw, "CONNECT {\"headers\":true}\r\nHPUB %s %d %d\r\n%sbody\r\n", address.InSubject(), len(hiding), len(hiding)+4, hiding)
	require.NoError(t, err)
	require.Equal(t, Stored{Sequence: 999}, <-announced)
}

func TestMalformedHeadersDoNotBlockALog(t *testing.T) {
	s, log := setUp(t)
	raw, err := net.Dial("tcp", s.conn.ConnectedAddr())
	require.NoError(t, err)
	defer raw.Close()
	const header = "not a header block\r\n\r\n"
	_, err = fmt.Fprintf(raw, "CONNECT {\"headers\":true}\r\nHPUB %s %d %d\r\n%sbody\r\n", address.InSubject(), len(header), len(header)+4, header)
	require.NoError(t, err)

	var msg *Message
	require.Eventually(t, func() bool {
		msg, err = log.Next(t.Context(), address, 1)
		return msg != nil || err != nil
	}, time.Minute, 10*time.Millisecond)
	require.NoError(t, err)
	require.Equal(t, "body", string(msg.Data))
}

func TestADeadLetterIsStoredOnceAndItsCauseStaysOneLine(t *testing.T) {
	s, log := setUp(t)
	sequence := send(t, s, address.InSubject(), nats.Header{"Nats-Expected-Stream": {events.InStream}})
	msg, err := log.Next(t.Context(), address, sequence)
	require.NoError(t, err)
	for range 2 {
		require.NoError(t, log.DeadLetter(t.Context(), msg, errors.New("bad\r\nInjected: yes"+strings.Repeat("€", 1000))))
	}

	letter, err := s.get(t.Context(), events.DeadStream, query{Last: address.DeadSubject()})
	require.NoError(t, err)
	require.EqualValues(t, 1, letter.Sequence)
	require.Empty(t, letter.Header.Get("Injected"))
	require.Contains(t, letter.Header.Get(events.ErrorHeader), "bad  Injected")
	left, err := log.Next(t.Context(), address, 1)
	require.NoError(t, err)
	require.Nil(t, left)
}

func TestRecordsAreWrittenByCompareAndSet(t *testing.T) {
	s, _ := setUp(t)
	first, err := s.Record(t.Context(), address)
	require.NoError(t, err)
	second, err := s.Record(t.Context(), address)
	require.NoError(t, err)
	first.Fence = 7
	require.NoError(t, s.SaveRecord(t.Context(), address, first))
	require.ErrorIs(t, s.SaveRecord(t.Context(), address, second), ErrConflict)
	require.NoError(t, s.SaveRecord(t.Context(), address, first))

	// NATS's own client reads the bucket.
	kv, err := s.js.KeyValue(t.Context(), string(records))
	require.NoError(t, err)
	stored, err := kv.Get(t.Context(), "t.s")
	require.NoError(t, err)
	require.Contains(t, string(stored.Value()), `"fence":7`)

	_, err = kv.PutString(t.Context(), "t.s", `{"fence":"reshaped","version":3}`)
	require.NoError(t, err)
	_, err = s.Record(t.Context(), address)
	require.ErrorContains(t, err, "has format 3")
}

func TestWorkKeyKeepsSourceAndIDApart(t *testing.T) {
	require.NotEqual(t, record.WorkKey("ab", "c"), record.WorkKey("a", "bc"))
	sum := sha256.Sum256([]byte("2:me1"))
	require.Equal(t, hex.EncodeToString(sum[:16]), record.WorkKey("me", "1"), "keys are stored, so they may never change")
}

func TestObjects(t *testing.T) {
	s, _ := setUp(t)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	require.NoError(t, s.EnsureObjects(ctx, "t"))
	content := make([]byte, 16*blob.ChunkSize+1)
	_, _ = rand.Read(content)
	sum := sha256.Sum256(content)

	object, err := s.PutObject(ctx, "t", "a/b", iotest.HalfReader(bytes.NewReader(content)))
	require.NoError(t, err)
	require.Equal(t, events.Object{Name: "a/b", Size: int64(len(content)), SHA256: hex.EncodeToString(sum[:])}, *object)
	reader, err := s.OpenObject(ctx, "t", *object)
	require.NoError(t, err)
	back, err := io.ReadAll(reader)
	require.NoError(t, err)
	require.True(t, bytes.Equal(content, back))

	_, err = s.PutObject(ctx, "t", "cut", io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF)))
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	for _, missing := range []events.Object{{Name: "cut", Size: 4}, {Name: "a/b", Size: 1}} {
		_, err = s.OpenObject(ctx, "t", missing)
		require.ErrorIs(t, err, ErrNoObject)
	}

	_, err = s.OpenObject(ctx, "bucketless", *object)
	require.ErrorIs(t, err, ErrNoObject)

	stream, err := s.stream(ctx, blob.Stream("t"))
	require.NoError(t, err)
	require.NoError(t, stream.Purge(ctx, jetstream.WithPurgeSequence(10)))
	reader, err = s.OpenObject(ctx, "t", *object)
	require.NoError(t, err)
	_, err = io.Copy(io.Discard, reader)
	require.ErrorIs(t, err, ErrNoObject)
}

func TestAnExistingConsumerTakesANewAckWait(t *testing.T) {
	conn, settings := connect(t), DefaultSettings()
	for _, settings.AckWait = range []time.Duration{settings.AckWait, 3 * time.Second} {
		s, err := Setup(t.Context(), conn, settings)
		require.NoError(t, err)
		log, err := s.Log(t.Context(), false)
		require.NoError(t, err)
		c, err := log.Consumer(t.Context())
		require.NoError(t, err)
		require.Equal(t, settings.AckWait, c.consumer.CachedInfo().Config.AckWait)
	}
}
