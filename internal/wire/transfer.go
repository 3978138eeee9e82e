package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
)

// opStage is an upload that comes in parts, and is described only after them. It takes version 2.
const opStage = "stage"

// Upload stages content under key, for a later Start on this attachment of work that says
// so. Content that does not match size and sum is a [*Failure]. An error from
// content itself is returned wrapped.
func (c *Client) Upload(ctx context.Context, key string, content io.Reader, size int64, sum string) error {
	var sent int64
	counted := readerFunc(func(b []byte) (int, error) {
		n, err := content.Read(b)
		if sent += int64(n); sent > size || err == io.EOF && sent < size {
			return 0, Failf("checksum_mismatch", "the content is not the %d bytes that were announced", size)
		}
		return n, err
	})
	return c.send(ctx, request{Op: opUpload, Key: key, Size: size, Checksum: sum}, func(stream io.Writer) error {
		return pour(stream, counted)
	})
}

// Stage is Upload for content whose work is not known yet, though it may be expected. describe is called
// once content has ended, and gives an XXH64.
func (c *Client) Stage(ctx context.Context, content io.Reader, expected *File, describe func() (key, sum string)) error {
	if c.version < 2 {
		return Failf("unsupported", "this sandbox's runner takes content only once its work is known")
	}
	return c.send(ctx, request{Op: opStage, Work: &Work{File: expected}}, func(stream io.Writer) error {
		if err := pour(&partWriter{stream: stream}, content); err != nil {
			return err
		}
		if err := writeFrame(stream, &reply{}); err != nil {
			return err
		}
		var end request
		end.Key, end.Checksum = describe()
		return writeFrame(stream, &end)
	})
}

// pour copies content in pieces that a stream takes at once.
func pour(w io.Writer, content io.Reader) error {
	_, err := io.CopyBuffer(w, readerFunc(func(b []byte) (int, error) {
		n, err := content.Read(b)
		if err != nil && err != io.EOF { //nolint:errorlint // Only the bare value is a clean end.
			err = fmt.Errorf("read the content to upload: %w", err)
		}
		return n, err
	}), make([]byte, chunkSize))
	return err
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }

// send makes a call whose request is followed by what write writes.
func (c *Client) send(ctx context.Context, req request, write func(stream io.Writer) error) error {
	x, err := c.open(ctx, req)
	if err != nil {
		return err
	}
	defer x.close()
	// The runner may give up long before the last byte.
	verdict := make(chan error, 1)
	go func() {
		_, err := x.receive()
		if err != nil {
			x.cancel(err)
		}
		verdict <- err
	}()
	err = write(writerFunc(func(b []byte) (int, error) {
		n, err := x.stream.Write(b)
		if err != nil {
			err = x.explain(err)
		}
		return n, err
	}))
	if err != nil {
		return err
	}
	return <-verdict
}

// Download fetches the content of an outcome that has Download set and is not acknowledged.
// ctx bounds the reading too. A download that is cut or fails is a read error, never io.EOF.
// The runner decides how much it sends: the caller must stop reading at its own limit.
func (c *Client) Download(ctx context.Context, key string) (io.ReadCloser, error) {
	x, err := c.open(ctx, request{Op: opDownload, Key: key})
	if err != nil {
		return nil, err
	}
	d := &download{exchange: x}
	d.partReader = newPartReader(func(buffer []byte) (reply, error) {
		r, err := x.receiveInto(buffer)
		if err != nil || !r.More {
			x.close()
		}
		return r, err
	}, c.link.fail)
	if d.fill(); d.err != nil && !errors.Is(d.err, io.EOF) {
		return nil, d.err
	}
	return d, nil
}

type download struct {
	*partReader
	exchange *exchange
}

func (d *download) Close() error {
	d.exchange.close()
	return nil
}

// serveStage is the runner's end of [Client.Stage].
func (s *server) serveStage(ctx context.Context, req request, stream io.Reader) error {
	content := newPartReader(func(buffer []byte) (r reply, err error) {
		err = readFrameInto(buffer, stream, maxReplyFrame, &r)
		return r, err
	}, s.link.fail)
	return s.attachment.Stage(ctx, content, cmp.Or(req.Work, &Work{}).File, func() (key, sum string, err error) {
		var end request
		if err = readFrame(stream, maxAnswerFrame, &end); err == nil && (!isKey(end.Key) || !isChecksum(end.Checksum)) {
			err = Failf("invalid_work", "an upload needs a key and a checksum in lower-case hex")
		}
		return end.Key, end.Checksum, err
	})
}
