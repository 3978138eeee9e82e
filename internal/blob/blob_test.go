package blob

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"testing"
	"testing/iotest"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

const (
	inFlight = maxWindow / ChunkSize
	capacity = 4 * maxWindow
)

// newBucket returns a bucket, the library's view of it, and a count of the messages that it holds.
func newBucket(t *testing.T) (Bucket, jetstream.ObjectStore, func() int) {
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: -1, JetStream: true, StoreDir: t.TempDir(), NoLog: true, NoSigs: true})
	require.NoError(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	require.True(t, s.ReadyForConnections(time.Minute))
	conn, err := nats.Connect(s.ClientURL())
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	library, err := js.CreateObjectStore(t.Context(), jetstream.ObjectStoreConfig{Bucket: events.ObjectBucket("t"), MaxBytes: capacity})
	require.NoError(t, err)
	return Bucket{Conn: conn, Tenant: "t", Direct: true}, library, func() int {
		stream, err := js.Stream(t.Context(), Stream("t"))
		require.NoError(t, err)
		return int(stream.CachedInfo().State.Msgs)
	}
}

func noise(size int) []byte {
	content := make([]byte, size)
	rand.Read(content)
	return content
}

func TestAnObjectReplacesItsNamesakeAndIsReadByTheLibrary(t *testing.T) {
	b, library, messages := newBucket(t)
	for _, chunks := range []int{2 * inFlight, 1, 0} {
		content := noise(chunks * ChunkSize)
		object, err := b.Put(t.Context(), "a/b", bytes.NewReader(content))
		require.NoError(t, err)
		require.Equal(t, chunks+1, messages())

		got, err := library.GetBytes(t.Context(), "a/b")
		require.NoError(t, err)
		require.True(t, bytes.Equal(content, got))
		reader, err := b.Open(t.Context(), object)
		require.NoError(t, err)
		got, err = io.ReadAll(reader)
		require.NoError(t, err)
		require.True(t, bytes.Equal(content, got))
	}
	b.Delete(t.Context(), "a/b")
	require.Zero(t, messages())
}

func TestAPutThatDoesNotFitStopsAndLeavesNothing(t *testing.T) {
	b, _, messages := newBucket(t)
	_, err := b.Put(t.Context(), "endless", rand.Reader)
	require.True(t, Full(err), "%v", err)
	require.Zero(t, messages())
}

func TestAPutWhoseAcknowledgementsNeverComeLeavesNothing(t *testing.T) {
	t.Parallel()
	b, _, messages := newBucket(t)
	js, err := jetstream.New(b.Conn)
	require.NoError(t, err)
	stream, err := js.Stream(t.Context(), Stream("t"))
	require.NoError(t, err)
	silent := stream.CachedInfo().Config
	silent.NoAck = true
	_, err = js.UpdateStream(t.Context(), silent)
	require.NoError(t, err)

	_, err = b.Put(t.Context(), "cut", io.MultiReader(bytes.NewReader(noise(ChunkSize)), iotest.ErrReader(io.ErrUnexpectedEOF)))
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.Zero(t, messages())
}

func TestAChunkThatIsSentAgainIsStoredOnceAndInItsPlace(t *testing.T) {
	b, library, _ := newBucket(t)
	b.Retry = func(ctx context.Context, _ string, attempt func(context.Context) error) error {
		_ = attempt(ctx) // as if its answer had been lost
		return attempt(ctx)
	}
	content := noise(2*inFlight*ChunkSize + 1)
	_, err := b.Put(t.Context(), "twice", bytes.NewReader(content))
	require.NoError(t, err)
	got, err := library.GetBytes(t.Context(), "twice")
	require.NoError(t, err)
	require.True(t, bytes.Equal(content, got))
}

func TestAnEntryCannotNameOtherObjectsChunks(t *testing.T) {
	b, _, messages := newBucket(t)
	_, err := b.Put(t.Context(), "kept", bytes.NewReader(noise(1)))
	require.NoError(t, err)
	_, err = b.Conn.RequestWithContext(t.Context(), b.entrySubject("odd"), []byte(`{"nuid":">","size":1}`))
	require.NoError(t, err)
	_, err = b.Open(t.Context(), events.Object{Name: "odd", Size: 1})
	require.ErrorIs(t, err, ErrNoObject)
	_, err = b.Put(t.Context(), "odd", bytes.NewReader(nil))
	require.NoError(t, err)
	require.Equal(t, 3, messages())
}
