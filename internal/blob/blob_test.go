package blob

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/leader"
	"github.com/lullwake/lullwake/internal/testkit/natstest"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	inFlight = maxWindow / ChunkSize
	capacity = 4 * maxWindow
)

// newBucket returns a bucket, the library's view of it, and a count of the messages that it holds.
func newBucket(t *testing.T) (Bucket, jetstream.ObjectStore, func() int) {
	conn := natstest.New(t)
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
	require.Eventually(t, func() bool { return messages() == 0 }, time.Minute, time.Millisecond)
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

func readAll(t *testing.T, b Bucket, object events.Object) ([]byte, error) {
	reader, err := b.Open(t.Context(), object)
	require.NoError(t, err)
	return io.ReadAll(reader)
}

func requireContent(t *testing.T, b Bucket, object events.Object, want []byte) {
	got, err := readAll(t, b, object)
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got))
}

// count counts the messages that have been published on a subject.
func count(t *testing.T, b Bucket, subject string) func() int {
	sub, err := b.Conn.SubscribeSync(subject)
	require.NoError(t, err)
	return func() int {
		require.NoError(t, b.Conn.Flush())
		n, _, err := sub.Pending()
		require.NoError(t, err)
		return n
	}
}

func TestAChunkThatOvertakesALostOneIsReadInItsPlace(t *testing.T) {
	b, _, messages := newBucket(t)
	w, lost := b.NewWriter("late"), false
	w.bucket.Retry = func(ctx context.Context, _ string, attempt func(context.Context) error) error {
		err := attempt(ctx)
		if lost || len(w.flights) < 3 {
			return err
		}
		// It is as if this one had never been stored, and those behind it had.
		lost = true
		stream, err := w.js.Stream(ctx, Stream("t"))
		require.NoError(t, err)
		require.NoError(t, stream.DeleteMsg(ctx, w.flights[0].sequence))
		w.flights[0].rename()
		return attempt(ctx)
	}
	const chunks = 2 * inFlight
	content := noise(chunks * ChunkSize)
	object, err := w.Put(t.Context(), bytes.NewReader(content))
	require.NoError(t, err)
	require.Greater(t, messages(), chunks+1)
	require.Less(t, messages(), chunks+1+inFlight, "only those in flight are sent again")
	requireContent(t, b, object, content)
}

func TestOnlyChunksThatShrinkAreCompressed(t *testing.T) {
	b, _, _ := newBucket(t)
	w := b.NewWriter("mixed")
	w.Compress()
	content := slices.Concat(noise(2*ChunkSize), make([]byte, 2*capacity), noise(2*ChunkSize), []byte("end"))
	object, err := w.Put(t.Context(), bytes.NewReader(content))
	require.NoError(t, err, "it fits only if it is compressed")
	requireContent(t, b, object, content)
	last, err := b.get(t.Context(), leader.Query{Last: b.chunkSubject(w.ID)})
	require.NoError(t, err)
	require.True(t, bytes.HasSuffix(content, last.Data))
}

func TestAChunkCannotExpandWithoutBound(t *testing.T) {
	for _, data := range [][]byte{s2.Encode(nil, make([]byte, ChunkSize+1)), []byte("junk")} {
		_, err := new(codec).expand(&nats.Msg{Header: nats.Header{encodingHeader: {encodingS2}}, Data: data})
		require.ErrorIs(t, err, ErrNoObject)
	}
}

func TestATenantGetsRawBatchesFromIngestAndManagesWithout(t *testing.T) {
	service, library, _ := newBucket(t)
	const chunks = 48
	content := noise(chunks * 128 << 10)
	_, err := library.PutBytes(t.Context(), "theirs", content)
	require.NoError(t, err)
	object := events.Object{Name: "theirs", Size: int64(len(content))}

	for _, c := range []struct {
		inbox        string
		ingest, fast bool
	}{{"_INBOX_t", true, true}, {"_INBOX_t", false, false}, {"_INBOX_t2", true, false}, {"_INBOX", true, false}} {
		conn, err := nats.Connect(service.Conn.ConnectedUrl(), nats.CustomInboxPrefix(c.inbox))
		require.NoError(t, err)
		t.Cleanup(conn.Close)
		var batches atomic.Int64
		ingest, err := service.Conn.Subscribe(api.ChunksSubject("t"), func(m *nats.Msg) {
			if batches.Add(1); service.Forward(m) != nil {
				_ = m.Respond([]byte(`{"error":{}}`))
			}
		})
		require.NoError(t, err)
		if !c.ingest {
			require.NoError(t, ingest.Unsubscribe())
		}
		gets := count(t, service, leader.Subject(Stream("t")))
		require.Zero(t, gets())

		requireContent(t, Bucket{Conn: conn, Tenant: "t"}, object, content)
		if c.fast {
			require.Equal(t, 1, gets(), "only the entry")
			require.Less(t, int(batches.Load()), chunks/2)
		} else {
			require.Equal(t, 1+chunks, gets(), "%+v", c)
		}
		_ = ingest.Unsubscribe()
	}
	require.Error(t, service.Forward(&nats.Msg{Reply: "_INBOX_t.x", Data: []byte(`{"id":">"}`)}))
}

func TestAReaderLetsGoOnceItsContextEnds(t *testing.T) {
	b, _, _ := newBucket(t)
	object, err := b.Put(t.Context(), "f", strings.NewReader("content"))
	require.NoError(t, err)
	before := b.Conn.NumSubscriptions()
	ctx, cancel := context.WithCancel(t.Context())
	_, err = b.Open(ctx, object)
	require.NoError(t, err)
	cancel()
	require.Eventually(t, func() bool { return b.Conn.NumSubscriptions() == before }, time.Minute, time.Millisecond)
}

var session = events.Address{Tenant: "t", Session: "s"}

// accepted offers until a reader has answered in time.
func accepted(t *testing.T, b Bucket) (*Writer, *Reader) {
	offers := make(chan *Reader, 1)
	stop, err := Downloading.Listen(b.Conn, session, func(offer Reading) {
		r, _ := b.Accept(t.Context(), session, offer.Draft)
		offers <- r
	})
	require.NoError(t, err)
	defer stop()
	for {
		w := b.NewWriter("f")
		w.Offer(t.Context(), session, Reading{})
		if r := <-offers; w.handover != nil {
			return w, r
		}
	}
}

func TestOnlyWhatItsReaderHasNotTakenIsStored(t *testing.T) {
	b, _, messages := newBucket(t)
	w, r := accepted(t, b)
	const chunks = 2 * inFlight
	content, head := noise(chunks*smallChunk), make([]byte, smallChunk)
	// The test is the sandbox too, so that the first chunk is taken before the writer can tire.
	first := readerFunc(func([]byte) (int, error) {
		_, err := io.ReadFull(r, head)
		return 0, cmp.Or(err, b.Conn.Flush(), io.EOF)
	})
	object, err := w.Put(t.Context(), io.MultiReader(bytes.NewReader(content[:smallChunk]), first, bytes.NewReader(content[smallChunk:])))
	require.NoError(t, err, "a reader that stops does not hold up the writer")
	require.Equal(t, chunks, messages(), "the entry, and all chunks but one")
	r.EndAt(object.Size)
	rest, err := io.ReadAll(r)
	require.NoError(t, err)
	require.True(t, bytes.Equal(content, append(head, rest...)))
}

func TestAReaderThatWaitsForAChunkHearsOfTheEnd(t *testing.T) {
	usual := handoverSilence
	handoverSilence = time.Hour
	defer func() { handoverSilence = usual }()
	b, _, _ := newBucket(t)
	_, r := accepted(t, b)
	waited := make(chan *nats.Msg)
	go func() { waited <- r.nextHanded() }()
	r.EndAt(0)
	select {
	case chunk := <-waited:
		require.Nil(t, chunk)
	case <-time.After(time.Minute):
		t.Fatal("it waits out the silence")
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(b []byte) (int, error) { return f(b) }

func TestAnOfferThatNobodyAnswersMakesAStandardObject(t *testing.T) {
	b, library, _ := newBucket(t)
	w, content := b.NewWriter("f"), make([]byte, 2*ChunkSize)
	w.Offer(t.Context(), session, Reading{})
	_, err := w.Put(t.Context(), bytes.NewReader(content))
	require.NoError(t, err)
	got, err := library.GetBytes(t.Context(), "f")
	require.NoError(t, err)
	require.True(t, bytes.Equal(content, got))
}

func TestTransfersWithNoShareGoAChunkAtATime(t *testing.T) {
	b, _, messages := newBucket(t)
	for range cap(shares) {
		shares <- struct{}{}
		defer func() { <-shares }()
	}
	const chunks = 16
	w, content := b.NewWriter("f"), noise(chunks*leanChunk)
	object, err := w.Put(t.Context(), bytes.NewReader(content))
	require.NoError(t, err)
	require.Equal(t, chunks+1, messages())
	require.Zero(t, w.window)

	gets := count(t, b, "$JS.API.DIRECT.GET.>")
	r, err := b.Accept(t.Context(), session, w.Draft)
	require.NoError(t, err)
	require.Nil(t, r.handed)
	r.EndAt(object.Size)
	got, err := io.ReadAll(r)
	require.NoError(t, err)
	require.True(t, bytes.Equal(content, got))
	require.Equal(t, chunks, gets())
}
