package sessions

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func (p *probe) objectStore() jetstream.ObjectStore {
	p.t.Helper()
	js, err := jetstream.New(p.stack.Conn, jetstream.WithDefaultTimeout(harness.Patience))
	require.NoError(p.t, err)
	objects, err := js.ObjectStore(p.t.Context(), events.ObjectBucket(p.Tenant))
	require.NoError(p.t, err)
	return objects
}

// put stores content as any NATS client would.
func (p *probe) put(content []byte) events.Object {
	p.t.Helper()
	sum := sha256.Sum256(content)
	object := events.Object{Name: p.Address.Session, Size: int64(len(content)), SHA256: hex.EncodeToString(sum[:])}
	_, err := p.objectStore().PutBytes(p.t.Context(), object.Name, content)
	require.NoError(p.t, err)
	return object
}

// killWorkerOn kills the worker at the first message on a subject, and starts another.
func (p *probe) killWorkerOn(subject string, cause func()) {
	p.t.Helper()
	seen := make(chan *nats.Msg, 1)
	sub, err := p.stack.Conn.ChanSubscribe(subject, seen)
	require.NoError(p.t, err)
	require.NoError(p.t, sub.AutoUnsubscribe(1))
	require.NoError(p.t, p.stack.Conn.Flush())
	cause()
	ctx, cancel := context.WithTimeout(p.t.Context(), harness.Patience)
	defer cancel()
	select {
	case <-seen:
	case <-ctx.Done():
		require.FailNow(p.t, "nothing came on "+subject)
	}
	p.stack.Worker.Kill()
	p.stack.Worker.Start()
}

func TestTransfersOutliveTheWorker(t *testing.T) {
	t.Parallel()
	p := newProbe(t, harness.Start(t, quickRecovery))
	p.Run("printf start > f")
	content := bytes.Repeat([]byte("0123456789abcdef"), 1<<20)
	object, bucket := p.put(content), events.ObjectBucket(p.Tenant)

	// An append would show a write that was applied twice, or in part.
	var write, read string
	p.killWorkerOn("$JS.API.STREAM.MSG.GET.OBJ_"+bucket, func() {
		write = p.Send(&events.FileWrite{Path: "f", Content: events.Content{Object: &object}, Append: true})
	})
	p.OK(write)
	p.killWorkerOn("$O."+bucket+".C.>", func() { read = p.Send(&events.FileRead{Path: "f"}) })

	fetched := p.OK(read).Object
	back, err := p.objectStore().GetBytes(t.Context(), fetched.Name)
	require.NoError(t, err)
	require.True(t, bytes.Equal(append([]byte("start"), content...), back), "%d bytes came back", len(back))
	sum := sha256.Sum256(back)
	require.Equal(t, hex.EncodeToString(sum[:]), fetched.SHA256)
}

func TestAnObjectThatIsNotAsDescribedWritesNothing(t *testing.T) {
	p := onShared(t)
	object := p.put([]byte("content"))
	write := func(change func(*events.Object)) string {
		changed := object
		change(&changed)
		return p.Send(&events.FileWrite{Path: "f", Content: events.Content{Object: &changed}})
	}
	p.requireResult(write(func(o *events.Object) { o.Name = "missing" }), events.OutcomeFailed, "object_not_found")
	p.requireResult(write(func(o *events.Object) { o.Size++ }), events.OutcomeFailed, "object_not_found")
	p.requireResult(write(func(o *events.Object) { o.SHA256 = strings.Repeat("0", 64) }), events.OutcomeFailed, "checksum_mismatch")
	p.requireResult(write(func(o *events.Object) { o.Size = 2 << 30 }), events.OutcomeRejected, events.ReasonTooLarge)
	require.Empty(t, p.Run("ls"))
}

// slowWrite begins a write whose content stops after head, and returns once the sandbox has some of that.
func (p *probe) slowWrite(head []byte) (rest *io.PipeWriter, written <-chan error) {
	// It runs beside the write, which other work would take the head start from.
	watch := p.Send(&events.Exec{Background: true, Command: shell(
		`echo watching; until [ -n "$(find ../journal/staging -size +1000k)" ]; do sleep 0.05; done`)})
	p.AwaitOutput(watch, "watching")
	r, rest := io.Pipe()
	done, session := make(chan error, 1), p.client().Session(p.Address.Session)
	go func() {
		done <- session.WriteFile(p.t.Context(), events.FileWrite{Path: "f"}, io.MultiReader(bytes.NewReader(head), r))
	}()
	p.OK(watch)
	return rest, done
}

func TestTheSandboxWritesWhileTheClientStillSends(t *testing.T) {
	p := onShared(t)
	head := make([]byte, 2*blob.ChunkSize)
	_, _ = rand.Read(head)
	sum := func(content []byte) string {
		digest := sha256.Sum256(content)
		return hex.EncodeToString(digest[:]) + "  f\n"
	}
	const check = "sha256sum f 2>/dev/null || shasum -a 256 f"

	rest, written := p.slowWrite(head)
	_, err := rest.Write([]byte("end"))
	require.NoError(t, errors.Join(err, rest.Close(), <-written))
	require.Equal(t, sum(append(head, "end"...)), p.Run(check))

	// An uploader that has stopped holds up nothing, takes no room, and may yet go on.
	rest, written = p.slowWrite(head)
	require.Equal(t, sum(append(head, "end"...)), p.Run(check))
	p.Run(`while [ -n "$(ls -A ../journal/staging)" ]; do sleep 0.05; done`)
	require.NoError(t, errors.Join(rest.Close(), <-written))
	require.Equal(t, sum(head), p.Run(check))
}
