package wire

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/hashicorp/yamux"
)

// Attachment is the runner's side of one accepted Hello. Its methods are called concurrently,
// with well-formed arguments, and mirror those of [Client].
type Attachment interface {
	// Superseded is closed when a later attachment takes over.
	Superseded() <-chan struct{}
	// Next waits for the first unacknowledged item whose offset is above after. It has one
	// caller, which is done with each item before it asks for another.
	Next(ctx context.Context, after uint64) (OutboxItem, error)
	Ack(offset uint64) error
	Start(ctx context.Context, w Work) error
	Cancel(key string, retire bool) error
	Quiesce() (bool, error)
	Freeze(ctx context.Context) (drained bool, err error)
	// Upload is given content that ends after size bytes, and fails if it is cut short.
	Upload(ctx context.Context, key string, content io.Reader, size int64, sum string) error
	// Stage must not call describe until it has read content to its end.
	Stage(ctx context.Context, content io.Reader, expected *File, describe func() (key, sum string, err error)) error
	Download(ctx context.Context, key string, w io.Writer) error
}

// Serve is the runner's end of conn, which it owns. It returns why the connection ended, once
// no call to the attachment is in progress.
func Serve(ctx context.Context, conn io.ReadWriteCloser, accept func(Hello) (Attachment, Welcome, error)) error {
	s := server{link: newLink(ctx, conn, false)}
	err := s.greet(accept)
	if err == nil {
		err = s.serve()
	}
	err = s.link.fail(err)
	s.calls.Wait()
	<-s.link.closed
	return err
}

type server struct {
	link       *link
	attachment Attachment
	calls      sync.WaitGroup
}

func (s *server) greet(accept func(Hello) (Attachment, Welcome, error)) error {
	var g greeting
	err := readOpening(s.link.in, &g)
	if err != nil {
		return err
	}
	var welcome Welcome
	common := slices.IndexFunc(versions, func(v int) bool { return slices.Contains(g.Versions, v) })
	switch {
	case common < 0:
		err = fmt.Errorf("%w: the runner speaks %v, and the worker %v", ErrVersion, versions, g.Versions)
	case g.Hello.Owner == "" || len(g.Hello.Owner) > MaxOwner:
		err = fmt.Errorf("an owner must be 1 to %d bytes", MaxOwner)
	case g.Hello.LargestOutput != 0 && g.Hello.LargestOutput < utf8.UTFMax:
		err = fmt.Errorf("no character fits in output of %d bytes", g.Hello.LargestOutput)
	default:
		if err = g.Hello.Setup.validate(); err == nil {
			s.attachment, welcome, err = accept(g.Hello)
		}
	}
	if err != nil {
		_ = writeOpening(s.link.conn, &answer{Problem: problemOf(err)})
		return err
	}
	return writeOpening(s.link.conn, &answer{Version: versions[common], Welcome: &welcome})
}

func (s *server) serve() error {
	session, err := s.link.multiplex()
	if err != nil {
		return err
	}
	s.calls.Go(func() {
		select {
		case <-s.attachment.Superseded():
			s.dismiss()
		case <-s.link.ctx.Done():
		}
	})
	// Twice the worker's limit, since the two ends do not count a stream closed at one instant.
	open := make(chan struct{}, 2*maxStreams)
	for {
		stream, err := session.AcceptStream()
		if err != nil {
			return err
		}
		select {
		case open <- struct{}{}:
		default:
			return violation("more than %d streams", cap(open))
		}
		s.calls.Go(func() {
			s.serveStream(stream)
			_ = stream.Close()
			<-open
		})
	}
}

// dismiss tells the worker that it is superseded, if it is still listening.
func (s *server) dismiss() {
	giveUp := time.AfterFunc(heartbeatInterval, func() { s.link.end(ErrFenced) })
	defer giveUp.Stop()
	_ = s.link.send(fencedNotice[:])
	s.link.end(ErrFenced)
}

func (s *server) serveStream(stream *yamux.Stream) {
	ctx, cancel := context.WithCancel(s.link.ctx)
	defer cancel()
	defer interrupt(ctx, stream)()
	var req request
	if err := readFrame(stream, maxWorkFrame, &req); err != nil {
		// A worker may drop a call half way through its request.
		if err != io.ErrUnexpectedEOF { //nolint:errorlint // readFrame returns it bare.
			s.link.end(err)
		}
		return
	}
	if req.Op == opOutbox {
		s.serveOutbox(ctx, stream)
		return
	}
	if !slices.Contains([]string{opUpload, opStage, opCapture, opRestore}, req.Op) {
		// The worker has nothing more to say but to close the stream, which ends the call.
		go func() {
			_, _ = stream.Read(make([]byte, 1))
			cancel()
		}()
	} else {
		_ = s.link.send(nil) // The content needs the stream's window now. A failure ends the link.
	}
	var r reply
	err := s.attachment.Ack(req.Ack)
	if err == nil {
		r.Quiesced, err = s.dispatch(ctx, req, stream)
	}
	if r.Problem = problemOf(err); err == nil && req.Op == opStart && req.Work.Patient {
		s.link.patient.Store(stream.StreamID())
	}
	_ = writeFrame(stream, &r)
}

func (s *server) dispatch(ctx context.Context, req request, stream io.ReadWriter) (quiesced bool, err error) {
	switch req.Op {
	case opStart:
		if err := req.Work.validate(); err != nil {
			return false, err
		}
		return false, s.attachment.Start(ctx, *req.Work)
	case opCancel:
		return false, s.attachment.Cancel(req.Key, req.Retire)
	case opQuiesce:
		return s.attachment.Quiesce()
	case opFreeze:
		return s.attachment.Freeze(ctx)
	case opUpload:
		if !isKey(req.Key) || req.Size < 0 || !isChecksum(req.Checksum) {
			return false, Failf("invalid_work", "an upload needs a key, a size and a checksum in lower-case hex")
		}
		return false, s.attachment.Upload(ctx, req.Key, exactly(stream, req.Size), req.Size, req.Checksum)
	case opStage:
		return false, s.serveStage(ctx, req, stream)
	case opCapture, opRestore:
		return false, s.serveSnapshot(ctx, req, stream)
	case opDownload:
		w := bufio.NewWriterSize(&partWriter{stream: stream}, chunkSize)
		if err := s.attachment.Download(ctx, req.Key, w); err != nil {
			return false, err
		}
		return false, w.Flush()
	default:
		return false, Failf("unsupported", "this runner does not know the call %.40q", req.Op)
	}
}

func (s *server) serveOutbox(ctx context.Context, stream io.ReadWriter) {
	s.calls.Go(func() {
		for {
			var req request
			err := readFrame(stream, maxAnswerFrame, &req)
			if err == nil {
				err = s.attachment.Ack(req.Ack)
			}
			if err != nil {
				s.stop(err)
				return
			}
		}
	})
	for after := uint64(0); ; {
		r, err := s.attachment.Next(ctx, after)
		if err == nil {
			err = writeFrame(stream, &r)
		}
		if err != nil {
			s.stop(err)
			return
		}
		after = r.Offset
	}
}

// stop ends the connection, with a notice if it is superseded.
func (s *server) stop(err error) {
	select {
	case <-s.attachment.Superseded():
		s.dismiss()
	default:
		s.link.end(err)
	}
}

// exactly reads size bytes of r, and fails if there are fewer.
func exactly(r io.Reader, size int64) io.Reader {
	limited := &io.LimitedReader{R: r, N: size}
	return readerFunc(func(b []byte) (int, error) {
		n, err := limited.Read(b)
		if err != nil && limited.N > 0 {
			err = broken(err)
		}
		return n, err
	})
}
