package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/cespare/xxhash/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/pkg/events"
)

func (r *rig) createBucket() jetstream.ObjectStore {
	store, err := r.js.CreateObjectStore(r.ctx, jetstream.ObjectStoreConfig{Bucket: events.ObjectBucket(r.client.tenant)})
	require.NoError(r, err)
	return store
}

func (r *rig) storedChunks() int {
	info, err := r.stream(blob.Stream(r.client.tenant)).Info(r.ctx, jetstream.WithSubjectFilter("$O.*.C.>"))
	require.NoError(r, err)
	return len(info.State.Subjects)
}

func (r *rig) untilEmpty() { r.until(func() bool { return r.storedChunks() == 0 }) }

func randomContent(size int) ([]byte, events.Object) {
	content := make([]byte, size)
	rand.Read(content)
	sum := sha256.Sum256(content)
	return content, events.Object{Name: "made/by the worker", Size: int64(size), SHA256: hex.EncodeToString(sum[:])}
}

// read answers the first input, a file.read, with an object.
func (r *rig) read(object events.Object) (*File, error) {
	opened := async(func() (*File, error) { return r.session.ReadFile(r.ctx, events.FileRead{Path: "f"}) })
	r.answer(events.KindResult, r.input(1).Cause, events.Result{Outcome: events.OutcomeOK, Content: events.Content{Object: &object}})
	return opened()
}

// restarting is an empty reader that restarts the server when it is read.
type restarting struct{ *rig }

func (r restarting) Read([]byte) (int, error) {
	r.stopServer()
	r.until(r.nc.IsReconnecting)
	r.startServer()
	r.until(r.nc.IsConnected)
	return 0, io.EOF
}

func TestWriteFileStoresItsContentUntilItIsAnswered(t *testing.T) {
	r := newRig(t)
	r.createBucket()
	for i, size := range []int{maxInline + 1, blob.ChunkSize, 3*blob.ChunkSize + 1} {
		content, _ := randomContent(size)
		written := async(func() (any, error) {
			return nil, r.session.WriteFile(r.ctx, events.FileWrite{Path: "f"}, iotest.HalfReader(bytes.NewReader(content)))
		})
		input := r.input(uint64(i + 1))
		object := input.Request.(*events.FileWrite).Object
		assert.Equal(t, events.Object{Name: object.Name, Size: int64(size), XXH64: fmt.Sprintf("%016x", xxhash.Sum64(content))}, *object)
		stored, err := blob.Bucket{Conn: r.nc, Tenant: address.Tenant, Direct: true}.Open(r.ctx, *object)
		require.NoError(t, err)
		got, err := io.ReadAll(stored)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(content, got), "size %d", size)

		r.answer(events.KindResult, input.Cause, events.Result{Outcome: events.OutcomeFailed, Reason: "disk_full"})
		_, err = written()
		assert.EqualError(t, err, "failed (disk_full)")
		r.untilEmpty()
	}
}

func TestSmallFilesNeedNoObjectStore(t *testing.T) {
	r := newRig(t)
	for i, size := range []int{0, maxInline} {
		written := async(func() (any, error) {
			return nil, r.session.WriteFile(r.ctx, events.FileWrite{Path: "f"}, bytes.NewReader(make([]byte, size)))
		})
		input := r.input(uint64(i + 1))
		require.Nil(t, input.Refusal)
		assert.Len(t, input.Request.(*events.FileWrite).Bytes(), size)
		r.succeed(input.Cause, 0)
		_, err := written()
		require.NoError(t, err)
	}
	err := r.session.WriteFile(r.ctx, events.FileWrite{Path: "f"}, bytes.NewReader(make([]byte, maxInline+1)))
	assert.ErrorContains(t, err, "tenant acme has no object store")
}

func TestAFailedUploadLeavesNoChunks(t *testing.T) {
	r := newRig(t)
	r.createBucket()
	for _, cause := range []error{io.ErrUnexpectedEOF, context.Canceled} {
		content := io.MultiReader(bytes.NewReader(make([]byte, 2*blob.ChunkSize)), iotest.ErrReader(cause))
		assert.ErrorIs(t, r.session.WriteFile(r.ctx, events.FileWrite{Path: "f"}, content), cause)
		r.untilEmpty()
	}
}

func TestTransfersSurviveAServerRestart(t *testing.T) {
	r := newRig(t)
	r.createBucket()
	content, _ := randomContent(3 * blob.ChunkSize)
	object, err := r.session.putObject(r.ctx, io.MultiReader(bytes.NewReader(content[:blob.ChunkSize]), restarting{r}, bytes.NewReader(content[blob.ChunkSize:])), "stdin", "")
	require.NoError(t, err)
	file, err := r.read(object)
	require.NoError(t, err)
	got, err := io.ReadAll(io.MultiReader(io.LimitReader(file, blob.ChunkSize), restarting{r}, file))
	require.NoError(t, err)
	assert.True(t, bytes.Equal(content, got))
}

func TestReadFileFetchesAndDeletesTheLibrarysObjects(t *testing.T) {
	r := newRig(t)
	content, object := randomContent(1<<20 + 1)
	_, err := r.createBucket().PutBytes(r.ctx, object.Name, content)
	require.NoError(t, err)
	file, err := r.read(object)
	require.NoError(t, err)
	assert.EqualValues(t, len(content), file.Length)
	got, err := io.ReadAll(file)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(content, got))
	require.NoError(t, file.Close())
	r.untilEmpty()
}

func TestADamagedObjectNeverReadsToItsEnd(t *testing.T) {
	for want, damage := range map[string]func(*rig, *events.Object) error{
		"checksum": func(_ *rig, object *events.Object) error {
			_, other := randomContent(1)
			object.SHA256 = other.SHA256
			return nil
		},
		"expired": func(r *rig, _ *events.Object) error {
			return r.stream(blob.Stream(r.client.tenant)).DeleteMsg(r.ctx, 2)
		},
	} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t)
			content, object := randomContent(1 << 20)
			_, err := r.createBucket().PutBytes(r.ctx, object.Name, content)
			require.NoError(t, errors.Join(err, damage(r, &object)))
			file, err := r.read(object)
			require.NoError(t, err)
			_, err = io.ReadAll(file)
			assert.ErrorContains(t, err, want)
		})
	}
}

// A follower is a ReadFile that has returned while the test, as the worker, is still putting the content.
type follower struct {
	*rig
	file    *File
	cause   events.Cause
	content []byte
	object  events.Object
	// finish puts the rest of the content, or fails the Put.
	finish func(error)
}

const (
	followedHalf = 3 * blob.ChunkSize
	// putAtFirst fills the chunk that the half ends in, whatever its size.
	putAtFirst = followedHalf + blob.ChunkSize
)

func (r *rig) bucket() blob.Bucket { return blob.Bucket{Conn: r.nc, Tenant: address.Tenant} }

// follow returns once half of the content has been read.
func (r *rig) follow() *follower {
	r.createBucket()
	_, err := r.nc.Subscribe(api.ChunksSubject(address.Tenant), func(m *nats.Msg) { assert.NoError(r, r.bucket().Forward(m)) })
	require.NoError(r, err)
	f := &follower{rig: r}
	f.content, f.object = randomContent(2 * followedHalf)
	opened := async(func() (*File, error) { return r.session.ReadFile(r.ctx, events.FileRead{Path: "f"}) })
	f.cause = r.input(1).Cause
	w := r.bucket().NewWriter(f.object.Name)
	w.Offer(r.ctx, address, blob.Reading{Work: api.Work{Source: f.cause.Source, ID: f.cause.ID}, Size: f.object.Size})
	rest, sandbox := io.Pipe()
	put := async(func() (events.Object, error) {
		return w.Put(r.ctx, io.MultiReader(bytes.NewReader(f.content[:putAtFirst]), rest))
	})
	f.finish = func(failure error) {
		if failure == nil {
			_, _ = sandbox.Write(f.content[putAtFirst:])
		}
		sandbox.CloseWithError(failure)
		var err error
		f.object, err = put()
		require.Equal(r, failure, err)
	}
	f.file, err = opened()
	require.NoError(r, err)
	require.Equal(r, f.object.Size, f.file.Length)
	require.NoError(r, f.expect(f.content[:followedHalf]))
	return f
}

// expect reads no further than want, as a caller who trusts Length would.
func (f *follower) expect(want []byte) error {
	got := make([]byte, len(want))
	_, err := io.ReadFull(f.file, got)
	require.True(f, err != nil || bytes.Equal(want, got))
	return err
}

// succeed answers with an object.
func (f *follower) succeed(object events.Object) {
	f.answer(events.KindResult, f.cause, events.Result{Outcome: events.OutcomeOK, Content: events.Content{Object: &object}})
}

func TestAFileIsReadWhileItIsStillSent(t *testing.T) {
	f := newRig(t).follow()
	f.finish(nil)
	f.succeed(f.object)
	rest, err := io.ReadAll(f.file)
	require.NoError(t, err)
	require.True(t, bytes.Equal(f.content[followedHalf:], rest))
	require.NoError(t, f.file.Close())
	f.untilEmpty()
}

func TestAFollowedFileMustMatchItsResult(t *testing.T) {
	f := newRig(t).follow()
	f.finish(nil)
	require.Len(t, f.object.XXH64, 16)
	f.object.XXH64 = strings.Repeat("0", 16)
	f.succeed(f.object)
	_, err := io.ReadAll(f.file)
	require.ErrorContains(t, err, "checksum")
}

func TestAFollowedFileThatFailsNeverGivesItsLastByte(t *testing.T) {
	f := newRig(t).follow()
	f.finish(nil)
	require.NoError(t, f.expect(f.content[followedHalf:len(f.content)-1]))
	f.answer(events.KindResult, f.cause, events.Result{Outcome: events.OutcomeFailed, Reason: "changed"})
	assert.EqualError(t, f.expect(f.content[len(f.content)-1:]), "failed (changed)")
}

func TestAFollowedFileGoesOnWithTheNextWorkersObject(t *testing.T) {
	for name, changed := range map[string]bool{"the same": false, "changed": true} {
		t.Run(name, func(t *testing.T) {
			f := newRig(t).follow()
			defer f.finish(io.ErrClosedPipe)
			again := bytes.Clone(f.content)
			if changed {
				again[0]++
			}
			object, err := f.bucket().Put(f.ctx, "again", bytes.NewReader(again))
			require.NoError(t, err)
			f.succeed(object)
			rest, err := io.ReadAll(f.file)
			if changed {
				require.ErrorContains(t, err, "checksum")
			} else {
				require.NoError(t, err)
				require.True(t, bytes.Equal(f.content[followedHalf:], rest))
			}
			require.NoError(t, f.file.Close())
			f.untilEmpty()
		})
	}
}

func TestClosingAFollowedFileStopsItsSending(t *testing.T) {
	f := newRig(t).follow()
	closed := async(func() (any, error) { return nil, f.file.Close() })
	cancel := f.input(2)
	require.Equal(t, &events.Cancel{ID: f.cause.ID, Source: f.cause.Source, Digest: f.cause.Digest}, cancel.Request)
	// The cancel has come too late.
	f.serveReplay()
	f.finish(nil)
	f.succeed(f.object)
	f.answer(events.KindResult, cancel.Cause, events.Result{Outcome: events.OutcomeOK})
	_, err := closed()
	require.NoError(t, err)
	f.untilEmpty()
}
