package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"testing"
	"testing/iotest"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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

func TestWriteFileMakesObjectsThatTheLibraryReads(t *testing.T) {
	r := newRig(t)
	store := r.createBucket()
	for i, size := range []int{maxInline + 1, blob.ChunkSize, 3*blob.ChunkSize + 1} {
		content, want := randomContent(size)
		written := async(func() (any, error) {
			return nil, r.session.WriteFile(r.ctx, events.FileWrite{Path: "f"}, iotest.HalfReader(bytes.NewReader(content)))
		})
		input := r.input(uint64(i + 1))
		object := input.Request.(*events.FileWrite).Object
		want.Name = object.Name
		assert.Equal(t, want, *object)
		got, err := store.GetBytes(r.ctx, object.Name)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(content, got), "size %d", size)

		r.answer(events.KindResult, input.Cause, events.Result{Outcome: events.OutcomeFailed, Reason: "disk_full"})
		_, err = written()
		assert.EqualError(t, err, "failed (disk_full)")
		assert.Zero(t, r.storedChunks())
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
		assert.Zero(t, r.storedChunks())
	}
}

func TestTransfersSurviveAServerRestart(t *testing.T) {
	r := newRig(t)
	r.createBucket()
	content, _ := randomContent(3 * blob.ChunkSize)
	object, err := r.session.putObject(r.ctx, io.MultiReader(bytes.NewReader(content[:blob.ChunkSize]), restarting{r}, bytes.NewReader(content[blob.ChunkSize:])))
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
	assert.Zero(t, r.storedChunks())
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
