package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/google/uuid"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/internal/checksum"
	"github.com/lullwake/lullwake/pkg/events"
)

// minFollowed is the least that is worth reading before its result has come.
const minFollowed = 4 << 20

var errChecksum = errors.New("download: the content does not match its checksum")

// A download reads what a file.read returns, checks it against the result, and deletes it on Close.
type download struct {
	ctx     context.Context
	stop    context.CancelFunc
	objects blob.Bucket
	work    *Work
	// ended is closed once result or err is set.
	ended  chan struct{}
	result Result
	err    error

	// draft is what content follows, for as long as following is set.
	draft        blob.Draft
	following    bool
	content      io.Reader
	length, read int64
	sum          checksum.Sum
	failure      error
}

// ReadFile opens a file, a range of it or a folder's archive, to be read in constant memory
// while ctx lasts. The caller must close it. An outcome other than ok is a [*ResultError], which
// for a large file may come from a Read instead, as that begins while the sandbox still sends.
func (s *Session) ReadFile(ctx context.Context, request events.FileRead) (*File, error) {
	name := api.Work{Source: s.client.source, ID: uuid.NewString()}
	e, err := events.New(name.Source, name.ID, &request)
	if err := cmp.Or(err, s.address.Validate()); err != nil {
		return nil, err
	}
	offers := make(chan blob.Reading, 1)
	stopListening, err := blob.Downloading.Listen(s.client.nc, s.address, func(offer blob.Reading) {
		if offer.Work == name && len(offers) == 0 {
			offers <- offer
		}
	})
	if err != nil {
		return nil, err
	}
	defer stopListening()
	work, err := s.Send(ctx, e)
	if err != nil {
		return nil, err
	}
	d := s.newDownload(ctx, work)
	select {
	case <-d.ended:
	case offer := <-offers:
		length := min(offer.Size-request.Offset, *cmp.Or(request.Length, &offer.Size))
		// An archive's length is not known yet, and what may not fit is better refused at once.
		if !request.Archive && length >= minFollowed && s.CheckFileSize(ctx, length) == nil && d.follow(offer.Draft, length) {
			return &File{ReadCloser: d, Length: length, Size: offer.Size, Mode: offer.Mode, Modified: offer.Modified}, nil
		}
		d.objects.Decline(s.address, offer.Draft)
		<-d.ended
	}
	file, err := d.file()
	if err != nil || d.result.Object == nil {
		d.stop()
	}
	return file, err
}

func (s *Session) newDownload(ctx context.Context, work *Work) *download {
	d := &download{objects: s.client.objects(), work: work, ended: make(chan struct{}), sum: checksum.XXH64()}
	d.ctx, d.stop = context.WithCancel(ctx)
	go func() {
		defer close(d.ended)
		if d.result, d.err = work.Wait(d.ctx); d.err == nil {
			d.err = d.result.Err()
		}
	}()
	return d
}

// file returns what the result has.
func (d *download) file() (*File, error) {
	if d.err != nil {
		return nil, d.err
	}
	file := &File{Size: *cmp.Or(d.result.Size, new(int64)), Mode: *cmp.Or(d.result.Mode, new(events.Mode)), Modified: d.result.Modified}
	if d.result.Object == nil {
		content := d.result.Bytes()
		file.ReadCloser, file.Length = io.NopCloser(bytes.NewReader(content)), int64(len(content))
		return file, nil
	}
	if err := d.open(); err != nil {
		return nil, err
	}
	file.ReadCloser, file.Length = d, d.result.Object.Size
	return file, nil
}

// open goes on with the result's object, from where the reading has got to.
func (d *download) open() (err error) {
	followed, again := d.sum, checksum.XXH64()
	d.sum = checksum.Like(d.result.Object.Checksum())
	if d.content, err = d.objects.Open(d.ctx, *d.result.Object); err == nil {
		_, err = io.CopyN(io.MultiWriter(d.sum, again), d.content, d.read)
	}
	if err == nil && followed.Hex() != again.Hex() {
		return errChecksum
	}
	return downloadError(err)
}

// follow reports whether the draft can be read.
func (d *download) follow(draft blob.Draft, length int64) bool {
	ctx, abandon := context.WithCancel(d.ctx)
	content, err := d.objects.Accept(ctx, d.work.session.address, draft)
	if err != nil {
		abandon()
		return false
	}
	go func() {
		if <-d.ended; d.err == nil && d.result.Object != nil && d.result.Object.Name == draft.Name {
			content.EndAt(length)
		} else {
			abandon()
		}
	}()
	d.draft, d.following, d.content, d.length = draft, true, content, length
	return true
}

// catchUp ends the following, which has been cut short or has only the last byte to go.
func (d *download) catchUp() error {
	<-d.ended
	d.following = false
	switch object := d.result.Object; {
	case d.err != nil:
		return d.err
	case object == nil || object.Size != d.length:
		return errors.New("download: the content does not have the length that the sandbox announced")
	case object.Name != d.draft.Name, object.XXH64 == "":
		// Another worker has taken over, or this one had begun before it heard of the reader.
		return d.open()
	}
	return nil
}

func (d *download) Read(p []byte) (n int, err error) {
	if d.following && len(p) > 0 {
		// The last byte waits for the result, so that even a caller who stops there learns of a failure.
		if left := d.length - 1 - d.read; left > 0 {
			n, _ = d.take(p[:min(int64(len(p)), left)]) // the result will explain a failure
		}
		if n == 0 {
			d.failure = d.catchUp()
		}
	}
	if n > 0 || d.failure != nil {
		return n, d.failure
	}
	if n, err = d.take(p); errors.Is(err, io.EOF) {
		if d.failure = io.EOF; d.sum.Hex() != d.result.Object.Checksum() {
			d.failure = errChecksum
		}
		return n, d.failure
	}
	return n, downloadError(err)
}

func (d *download) take(p []byte) (int, error) {
	n, err := d.content.Read(p)
	d.sum.Write(p[:n])
	d.read += int64(n)
	return n, err
}

// Close also stops a sandbox that is still sending.
func (d *download) Close() error {
	d.stop()
	<-d.ended
	result := d.result
	if result.Outcome == "" {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(d.ctx), attemptTimeout)
		defer cancel()
		if d.work.Cancel(ctx) == nil {
			result, _ = d.work.Wait(ctx)
		}
	}
	d.objects.Discard(d.ctx, d.draft)
	if result.Object != nil && result.Object.Name != d.draft.Name {
		d.objects.Delete(d.ctx, result.Object.Name)
	}
	return nil
}

func downloadError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, blob.ErrNoObject):
		return errors.New("download: the object has expired or was deleted")
	}
	return fmt.Errorf("download: %w", err)
}
