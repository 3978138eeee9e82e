package client

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"strconv"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/pkg/events"
)

// Objects are written and read a chunk at a time, in the object store's standard layout. The
// library's Put has no back-pressure and ends with the connection, and its Get needs a consumer
// and cannot be interrupted while it waits. Its other reads are direct gets, which tenants must
// not have: they send stored bytes, unwrapped, to whatever reply subject the caller names.

const chunkSize = 256 << 10

var errChunkMissing = errors.New("the object has expired or was deleted")

func (c *Client) bucket() string { return events.ObjectBucket(c.tenant) }

// objectAPI is the subject of an operation on the bucket's stream.
func (c *Client) objectAPI(operation string) string {
	return jetstream.DefaultAPIPrefix + "STREAM." + operation + ".OBJ_" + c.bucket()
}

func (c *Client) chunkSubject(nuid string) string { return "$O." + c.bucket() + ".C." + nuid }

func (c *Client) metaSubject(name string) string {
	return "$O." + c.bucket() + ".M." + base64.URLEncoding.EncodeToString([]byte(name))
}

func (c *Client) objectStream(ctx context.Context) (stream jetstream.Stream, err error) {
	err = c.retry(ctx, c.objectAPI("INFO"), attemptTimeout, func(ctx context.Context) error {
		stream, err = c.js.Stream(ctx, "OBJ_"+c.bucket())
		return err
	})
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		err = fmt.Errorf("tenant %s has no object store: the tenant is unknown, or no worker has started yet", c.tenant)
	}
	return stream, err
}

func (c *Client) putObject(ctx context.Context, content io.Reader) (events.Object, error) {
	if _, err := c.objectStream(ctx); err != nil {
		return events.Object{}, err
	}
	name := uuid.NewString()
	object, err := c.putChunks(ctx, name, content)
	if err != nil {
		c.deleteObject(ctx, name, name)
		if streamFull(err) {
			err = rejection(events.ReasonQuota, "the tenant's storage budget has no room for the file")
		}
		return events.Object{}, fmt.Errorf("upload: %w", err)
	}
	return object, nil
}

func (c *Client) putChunks(ctx context.Context, name string, content io.Reader) (events.Object, error) {
	// Half of the payload limit leaves room for headers.
	size := min(chunkSize, c.nc.MaxPayload()/2)
	info := jetstream.ObjectInfo{
		ObjectMeta: jetstream.ObjectMeta{Name: name, Opts: &jetstream.ObjectMetaOptions{ChunkSize: uint32(size)}},
		Bucket:     c.bucket(),
		NUID:       name,
	}
	sum := sha256.New()
	var chunk bytes.Buffer
	for last := false; !last; {
		chunk.Reset()
		n, err := chunk.ReadFrom(io.LimitReader(content, size))
		if err != nil {
			return events.Object{}, err
		}
		if last = n < size; n == 0 {
			break
		}
		// The message id keeps a retried chunk from being stored twice.
		header := nats.Header{jetstream.MsgIDHeader: {name + "." + strconv.Itoa(int(info.Chunks))}}
		if _, err := c.store(ctx, &nats.Msg{Subject: c.chunkSubject(name), Header: header, Data: chunk.Bytes()}); err != nil {
			return events.Object{}, err
		}
		sum.Write(chunk.Bytes())
		info.Chunks++
		info.Size += uint64(n)
	}
	info.Digest = jetstream.GetObjectDigestValue(sum)
	meta, err := json.Marshal(info)
	if err != nil {
		return events.Object{}, err
	}
	header := nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}
	_, err = c.store(ctx, &nats.Msg{Subject: c.metaSubject(name), Header: header, Data: meta})
	return events.Object{Name: name, Size: int64(info.Size), SHA256: hex.EncodeToString(sum.Sum(nil))}, err
}

// deleteObject does its best: an object that stays expires with the output stream.
func (c *Client) deleteObject(ctx context.Context, name, nuid string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), attemptTimeout)
	defer cancel()
	if stream, err := c.js.Stream(ctx, "OBJ_"+c.bucket()); err == nil {
		_ = stream.Purge(ctx, jetstream.WithPurgeSubject(c.metaSubject(name)))
		_ = stream.Purge(ctx, jetstream.WithPurgeSubject(c.chunkSubject(nuid)))
	}
}

// An objectReader checks an object against what the result promised, and deletes it on Close.
type objectReader struct {
	ctx    context.Context
	client *Client
	want   events.Object

	nuid     string
	sequence uint64
	unread   []byte
	fetched  int64
	sum      hash.Hash
}

func (c *Client) openObject(ctx context.Context, object events.Object) (io.ReadCloser, error) {
	r := &objectReader{ctx: ctx, client: c, want: object, sum: sha256.New()}
	meta, err := r.next(c.metaSubject(object.Name))
	if err != nil {
		return nil, err
	}
	var info jetstream.ObjectInfo
	if err := json.Unmarshal(meta.Data, &info); err != nil {
		return nil, fmt.Errorf("download: %w", err)
	}
	if info.Deleted {
		return nil, fmt.Errorf("download: %w", errChunkMissing)
	}
	r.nuid = info.NUID
	return r, nil
}

func (r *objectReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if r.fetched >= r.want.Size {
			if r.fetched != r.want.Size || hex.EncodeToString(r.sum.Sum(nil)) != r.want.SHA256 {
				return 0, errors.New("download: the content does not match its checksum")
			}
			return 0, io.EOF
		}
		chunk, err := r.next(r.client.chunkSubject(r.nuid))
		if err != nil {
			return 0, err
		}
		r.sequence, r.unread = chunk.Sequence, chunk.Data
		r.fetched += int64(len(chunk.Data))
		r.sum.Write(chunk.Data)
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

type storedMessage struct {
	Sequence uint64 `json:"seq"`
	Data     []byte `json:"data"`
}

// next returns the first message on subject after the last chunk read.
func (r *objectReader) next(subject string) (m storedMessage, err error) {
	request, _ := json.Marshal(map[string]any{"seq": r.sequence + 1, "next_by_subj": subject}) // These always encode.
	get := r.client.objectAPI("MSG.GET")
	err = r.client.retry(r.ctx, get, attemptTimeout, func(ctx context.Context) error {
		reply, err := r.client.nc.RequestWithContext(ctx, get, request)
		if err != nil {
			return err
		}
		var response struct {
			Error   *jetstream.APIError `json:"error"`
			Message storedMessage       `json:"message"`
		}
		switch err := json.Unmarshal(reply.Data, &response); {
		case err != nil:
			return err
		case response.Error == nil:
			m = response.Message
			return nil
		case response.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound:
			return errChunkMissing
		}
		return response.Error
	})
	if err != nil {
		return m, fmt.Errorf("download: %w", err)
	}
	return m, nil
}

func (r *objectReader) Close() error {
	r.client.deleteObject(r.ctx, r.want.Name, r.nuid)
	return nil
}
