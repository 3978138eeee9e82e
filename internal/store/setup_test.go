package store

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/pkg/events"
)

func TestSetupCanBeRepeatedAndRaced(t *testing.T) {
	conn := connect(t)
	var racers errgroup.Group
	for range 3 {
		racers.Go(func() error {
			_, err := Setup(t.Context(), conn, DefaultSettings())
			return err
		})
	}
	require.NoError(t, racers.Wait())
	s, err := Open(t.Context(), conn)
	require.NoError(t, err)
	before, err := s.Log(t.Context(), false)
	require.NoError(t, err)
	send(t, s, address.InSubject(), nil)

	_, err = Setup(t.Context(), conn, Settings{Replicas: 1, Retention: time.Minute, MaxQueued: 5})
	require.NoError(t, err)
	after, err := s.Log(t.Context(), false)
	require.NoError(t, err)
	require.Equal(t, before.ID, after.ID)
	require.EqualValues(t, 5, after.MaxQueued)
	kept, err := after.Next(t.Context(), address, 1)
	require.NoError(t, err)
	require.NotNil(t, kept)

	require.NoError(t, s.js.DeleteStream(t.Context(), events.InStream))
	_, err = after.Next(t.Context(), address, 1)
	require.Error(t, err, "a missing stream must not read as an empty one")
	_, err = Setup(t.Context(), conn, DefaultSettings())
	require.NoError(t, err)
	recreated, err := s.Log(t.Context(), false)
	require.NoError(t, err)
	require.NotEqual(t, before.ID, recreated.ID)
}

func TestSetupNamesASettingThatCannotWork(t *testing.T) {
	_, err := Setup(t.Context(), connect(t), Settings{Replicas: 3, MaxQueued: 1})
	require.ErrorContains(t, err, "replicas")
}

// On a NATS cluster, replicas that start together would cost each other a timeout for each update.
func TestOnlyWhatDiffersIsUpdated(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]Settings{
		"defaults":        DefaultSettings(),
		"kept for ever":   {Replicas: 1, MaxQueued: 5},
		"brief and small": {Replicas: 1, MaxQueued: 5, Retention: time.Minute, Storage: MinStorage},
	} {
		t.Run(name, func(t *testing.T) {
			conn := connect(t)
			const prefix = "$JS.API.STREAM.UPDATE."
			requests, err := conn.SubscribeSync(prefix + "*")
			require.NoError(t, err)
			start := func() (s *Store, updated []string) {
				s, err := Setup(t.Context(), conn, settings)
				require.NoError(t, err)
				require.NoError(t, s.EnsureObjects(t.Context(), "t"))
				require.NoError(t, conn.Flush())
				pending, _, err := requests.Pending()
				require.NoError(t, err)
				for range pending {
					request, err := requests.NextMsgWithContext(t.Context())
					require.NoError(t, err)
					updated = append(updated, request.Subject[len(prefix):])
				}
				return s, updated
			}
			start()
			s, updated := start()
			require.Empty(t, updated)

			edit(t, s, events.InStream, func(c *jetstream.StreamConfig) { c.MaxMsgs = 10 })
			edit(t, s, events.OutStream, func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour })
			settings.Retention = KeepRetention
			for range 2 {
				_, err := requests.NextMsgWithContext(t.Context())
				require.NoError(t, err)
			}
			_, updated = start()
			require.Equal(t, []string{events.InStream, blob.Stream("t")}, updated)
			require.EqualValues(t, unlimited, configOf(t, s, events.InStream).MaxMsgs)
			require.Equal(t, time.Hour, configOf(t, s, blob.Stream("t")).MaxAge)
		})
	}
}

func TestAnObjectStoreKeepsItsOperatorsCap(t *testing.T) {
	s, _ := setUp(t)
	require.NoError(t, s.EnsureObjects(t.Context(), "t"))
	edit(t, s, blob.Stream("t"), func(c *jetstream.StreamConfig) { c.MaxBytes, c.Compression = 1<<20, jetstream.S2Compression })

	_, err := Setup(t.Context(), s.conn, Settings{Replicas: 1, MaxQueued: 5, Retention: time.Minute})
	require.NoError(t, err)
	require.NoError(t, s.EnsureObjects(t.Context(), "t"))
	config := configOf(t, s, blob.Stream("t"))
	require.Equal(t, time.Minute, config.MaxAge)
	require.EqualValues(t, 1<<20, config.MaxBytes)
	require.Equal(t, jetstream.S2Compression, config.Compression)
}

func configOf(t *testing.T, s *Store, name string) jetstream.StreamConfig {
	stream, err := s.stream(t.Context(), name)
	require.NoError(t, err)
	return stream.CachedInfo().Config
}

func edit(t *testing.T, s *Store, name string, change func(*jetstream.StreamConfig)) {
	config := configOf(t, s, name)
	change(&config)
	_, err := s.js.UpdateStream(t.Context(), config)
	require.NoError(t, err)
}

func TestAWorkerWaitsForTheStreamsThatAnEarlierIngestLacks(t *testing.T) {
	s, _ := setUp(t)
	_, err := OpenAll(t.Context(), s.conn)
	require.NoError(t, err)
	require.NoError(t, s.js.DeleteStream(t.Context(), used.stream()))
	asked, err := s.conn.SubscribeSync("$JS.API.STREAM.INFO." + used.stream())
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		for range 2 {
			_, _ = asked.NextMsgWithContext(ctx)
		}
	}()
	_, err = OpenAll(ctx, s.conn)
	require.ErrorIs(t, err, context.Canceled)
}
