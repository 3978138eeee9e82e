package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// Upload stages content under key, for a later Start on this attachment of work that says
// so. Content that does not match size and sha256hex is a [*Failure]. An error from
// content itself is returned wrapped.
func (c *Client) Upload(ctx context.Context, key string, content io.Reader, size int64, sha256hex string) error {
	x, err := c.open(ctx, request{Op: opUpload, Key: key, Size: size, SHA256: sha256hex})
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
	buffer := make([]byte, chunkSize)
	for sent := int64(0); ; {
		n, readErr := content.Read(buffer)
		ended := readErr == io.EOF // Only the bare value is a clean end.
		if readErr != nil && !ended {
			return fmt.Errorf("read the content to upload: %w", readErr)
		}
		if sent += int64(n); sent > size || ended && sent < size {
			return Failf("checksum_mismatch", "the content is not the %d bytes that were announced", size)
		}
		if _, err := x.stream.Write(buffer[:n]); err != nil {
			return x.explain(err)
		}
		if ended {
			return <-verdict
		}
	}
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
	if d.fill(); d.err != nil && !errors.Is(d.err, io.EOF) {
		return nil, d.err
	}
	return d, nil
}

type download struct {
	exchange *exchange
	data     []byte
	err      error
}

func (d *download) fill() {
	r, err := d.exchange.receive()
	switch {
	case err != nil:
		d.err = err
	case r.More != (len(r.Data) > 0):
		d.err = d.exchange.client.link.fail(violation("a malformed part of a download"))
	case r.More:
		d.data = r.Data
		return
	default:
		d.err = io.EOF
	}
	d.exchange.close()
}

func (d *download) Read(b []byte) (int, error) {
	if len(d.data) == 0 && d.err == nil {
		d.fill()
	}
	if len(d.data) == 0 {
		return 0, d.err
	}
	n := copy(b, d.data)
	d.data = d.data[n:]
	return n, nil
}

func (d *download) Close() error {
	d.exchange.close()
	return nil
}
