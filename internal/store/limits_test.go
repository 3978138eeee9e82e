package store

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

func TestLoweringALimitDeletesNoEvent(t *testing.T) {
	s, log := setUp(t)
	for range 10 {
		_, err := s.publish(t.Context(), &nats.Msg{Subject: address.InSubject(), Data: make([]byte, 900<<10)})
		require.NoError(t, err)
	}
	lower := func() *jetstream.StreamInfo {
		_, err := Setup(t.Context(), s.conn, Settings{Replicas: 1, MaxQueued: 5, Storage: MinStorage})
		require.NoError(t, err)
		in, err := s.stream(t.Context(), events.InStream)
		require.NoError(t, err)
		return in.CachedInfo()
	}
	require.EqualValues(t, 10, lower().State.Msgs)

	require.NoError(t, log.Trim(t.Context(), address, 7))
	limits := lower().Config
	require.Equal(t, []int64{5, MinStorage / 8}, []int64{limits.MaxMsgsPerSubject, limits.MaxBytes})
}

func TestSetupSaysThatTheStorageIsNotThere(t *testing.T) {
	_, err := Setup(t.Context(), connect(t), Settings{Replicas: 1, MaxQueued: 1, Storage: 1 << 60})
	require.ErrorContains(t, err, "NATS cannot reserve")
}

func TestTrimmingSparesAStreamThatWasMadeAgain(t *testing.T) {
	s, old := setUp(t)
	require.NoError(t, s.js.DeleteStream(t.Context(), events.InStream))
	missing, err := s.Missing(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{events.InStream}, missing)
	_, err = Setup(t.Context(), s.conn, DefaultSettings())
	require.NoError(t, err)

	unread := send(t, s, address.InSubject(), nil)
	require.ErrorContains(t, old.Trim(t.Context(), address, unread), "has been made again")
}

func TestResultsKeepTheirBodiesAsLongAsTheOutputDoes(t *testing.T) {
	s, _ := setUp(t)
	ctx, large := t.Context(), strings.Repeat("x", 16<<10)
	results := []events.Result{
		{Outcome: events.OutcomeOK, ExitCode: new(0), Stdout: &large, Stderr: &large},
		{Outcome: events.OutcomeOK, Content: events.Content{Text: &large}},
		{Outcome: events.OutcomeOK, Stdout: new("small")},
		{Outcome: events.OutcomeOK, Stdout: &large},
	}
	for i := range results {
		if i == len(results)-1 {
			send(t, s, address.OutSubject(events.KindResult), nil)
		}
		require.NoError(t, s.SaveEntry(ctx, address, &record.Entry{Key: fmt.Sprint(i), Log: "log", Result: &results[i]}))
	}
	shorten := func(after time.Duration, dryRun bool) int {
		count, err := s.ShortenResults(ctx, time.Now().Add(after), dryRun)
		require.NoError(t, err)
		return count
	}
	require.Zero(t, shorten(0, false), "they may not have been published yet")
	require.Equal(t, []int{2, 2, 0}, []int{shorten(2*keepWhole, true), shorten(2*keepWhole, false), shorten(2*keepWhole, false)})

	results[0] = events.Result{Outcome: events.OutcomeOK, Message: bodyGone, ExitCode: new(0), Stdout: new(""), Stderr: new(""),
		StdoutOmitted: 16 << 10, StderrOmitted: 16 << 10, Truncated: new(true)}
	results[1] = events.Result{Outcome: events.OutcomeFailed, Reason: events.ReasonExpired, Message: bodyGone}
	for i, want := range results {
		entry, err := s.Entry(ctx, address, fmt.Sprint(i))
		require.NoError(t, err)
		require.Equal(t, want, *entry.Result)
	}
}

func TestALedgerThatOutgrowsItsShareIsShortenedSooner(t *testing.T) {
	s, err := Setup(t.Context(), connect(t), Settings{Replicas: 1, MaxQueued: 1, Storage: MinStorage})
	require.NoError(t, err)
	result := events.Result{Outcome: events.OutcomeOK, Content: events.Content{Text: new(strings.Repeat("x", 900<<10))}}
	for i := range 3 {
		count, err := s.ShortenResults(t.Context(), time.Now().Add(2*keepCramped), false)
		require.NoError(t, err)
		require.Zero(t, count)
		require.NoError(t, s.SaveEntry(t.Context(), address, &record.Entry{Key: fmt.Sprint(i), Log: "log", Result: &result}))
	}
	count, err := s.ShortenResults(t.Context(), time.Now().Add(2*keepCramped), false)
	require.NoError(t, err)
	require.Equal(t, 3, count)
}

func TestShorteningGoesOnWhereItLeftOff(t *testing.T) {
	s, _ := setUp(t)
	for i := range saveEvery + 1 {
		require.NoError(t, s.SaveEntry(t.Context(), address, &record.Entry{Key: fmt.Sprint(i), Log: "log"}))
	}
	_, err := s.ShortenResults(t.Context(), time.Now().Add(2*keepWhole), false)
	require.NoError(t, err)
	var mark shortened
	require.NoError(t, s.load(t.Context(), ledger, shortenedKey, &mark))
	require.EqualValues(t, saveEvery, mark.Through)
}
