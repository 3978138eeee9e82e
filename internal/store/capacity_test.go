package store

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/pkg/events"
)

func allStreams(t *testing.T, s *Store) map[string]*jetstream.StreamInfo {
	all, list := map[string]*jetstream.StreamInfo{}, s.js.ListStreams(t.Context())
	for info := range list.Info() {
		all[info.Config.Name] = info
	}
	require.NoError(t, list.Err())
	return all
}

func TestByDefaultEveryStreamIsCappedWithinWhatNATSAllows(t *testing.T) {
	t.Parallel()
	const allowed = 1 << 30
	const account = "no_auth_user: u\naccounts: {A: {users: [{user: u, password: p}], jetstream: "
	for name, config := range map[string]string{
		"the server":        "jetstream: {max_file_store: 1GB}",
		"the account":       account + "{max_file: 1GB}}}",
		"caps are required": account + "{max_file: 1GB, max_bytes_required: true, disk_max_stream_bytes: 512MB}}}",
	} {
		t.Run(name, func(t *testing.T) {
			s, err := Setup(briefly(t), connectTo(t, config), DefaultSettings())
			require.NoError(t, err)
			require.NoError(t, s.EnsureObjects(t.Context(), "t"))
			var reserved int64
			for name, info := range allStreams(t, s) {
				assert.Positive(t, info.Config.MaxBytes, name)
				reserved += info.Config.MaxBytes
			}
			require.Less(t, reserved, int64(allowed))
			require.Greater(t, reserved, int64(allowed/8))
		})
	}
}

func TestSetupSaysWhatAnAccountForbids(t *testing.T) {
	t.Parallel()
	for limit, want := range map[string]string{"max_streams: 2": "maximum number of streams", "max_file: 1MB": "NATS has less than"} {
		t.Run(limit, func(t *testing.T) {
			conn := connectTo(t, "no_auth_user: u\naccounts: {A: {users: [{user: u, password: p}], jetstream: {"+limit+"}}}")
			_, err := Setup(briefly(t), conn, DefaultSettings())
			require.ErrorContains(t, err, want)
		})
	}
}

func TestAStartWithoutSettingsChangesNothing(t *testing.T) {
	s, err := Setup(t.Context(), connect(t), Settings{Replicas: 1, Retention: 90 * 24 * time.Hour, MaxQueued: 50_000, Storage: 1 << 30})
	require.NoError(t, err)
	require.NoError(t, s.EnsureObjects(t.Context(), "t"))
	require.NoError(t, s.EnsureObjects(t.Context(), "archive"))
	edit(t, s, blob.Stream("archive"), func(c *jetstream.StreamConfig) { c.MaxAge = 0 })
	edit(t, s, events.OutStream, func(c *jetstream.StreamConfig) { c.AllowDirect, c.AllowMsgTTL = true, true })
	before := allStreams(t, s)

	_, err = Setup(t.Context(), s.conn, DefaultSettings())
	require.NoError(t, err)
	require.NoError(t, s.EnsureObjects(t.Context(), "t"))
	require.NoError(t, s.EnsureObjects(t.Context(), "archive"))
	for name, after := range allStreams(t, s) {
		assert.Equal(t, before[name].Config, after.Config, name)
	}

	// A stream that is made again takes after the others.
	require.NoError(t, s.js.DeleteStream(t.Context(), events.OutStream))
	_, err = Setup(t.Context(), s.conn, DefaultSettings())
	require.NoError(t, err)
	was, is := before[events.OutStream].Config, configOf(t, s, events.OutStream)
	require.Equal(t, was.MaxAge, is.MaxAge)
	require.Equal(t, was.MaxBytes, is.MaxBytes)
}

func TestNewCapsDeleteNothing(t *testing.T) {
	conn := connectTo(t, "jetstream: {max_file_store: 64MB}")
	s, err := Setup(t.Context(), conn, DefaultSettings())
	require.NoError(t, err)
	require.NoError(t, s.EnsureObjects(t.Context(), "t"))
	// The first release set no caps, and no metadata but the id.
	for name := range allStreams(t, s) {
		edit(t, s, name, func(c *jetstream.StreamConfig) { c.MaxBytes, c.Metadata = unlimited, newStreamID() })
	}
	for subject, count := range map[string]int{address.OutSubject(events.KindOutput): 32, address.DeadSubject(): 6, "$O.LULLWAKE_OBJ_t.C.x": 24} {
		for range count {
			_, err := s.publish(t.Context(), &nats.Msg{Subject: subject, Data: make([]byte, 512<<10)})
			require.NoError(t, err)
		}
	}
	before := allStreams(t, s)
	for _, storage := range []int64{0, MinStorage} {
		settings := DefaultSettings()
		settings.Storage = storage
		_, err = Setup(t.Context(), conn, settings)
		require.NoError(t, err)
		require.NoError(t, s.EnsureObjects(t.Context(), "t"))
		for name, after := range allStreams(t, s) {
			require.Equal(t, before[name].State.Msgs, after.State.Msgs, name)
		}
	}
	require.Positive(t, configOf(t, s, events.InStream).MaxBytes)
}

func TestAnOutputStreamThatIsMadeAgainGoesOnAboveItsOldSequences(t *testing.T) {
	s, _ := setUp(t)
	last := send(t, s, address.OutSubject(events.KindState), nil)
	require.EqualValues(t, 1, last)
	for range 2 {
		require.NoError(t, s.js.DeleteStream(t.Context(), events.OutStream))
		_, err := Setup(t.Context(), s.conn, DefaultSettings())
		require.NoError(t, err)
		next := send(t, s, address.OutSubject(events.KindState), nil)
		require.Greater(t, next, last)
		require.Less(t, next, uint64(1<<53), "JavaScript must be able to count that far")
		last = next
	}
}
