package serve

import (
	"context"
	"errors"

	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/wire"
)

// headStart sends the runner an object that is still being put, so that little is left to do when
// its event comes. It is no work: it keeps nothing awake or waiting, and gives way to anything that is.
type headStart struct {
	name string
	stop context.CancelFunc
	// upload is set before claimed is closed, and err before done is.
	upload        inbox.Upload
	claimed, done chan struct{}
	err           error
}

// follow gives a draft the head start, if the session has nothing else to do.
func (s *server) follow(ctx context.Context, draft blob.Writing) {
	if s.runner == nil || s.runner.Outdated() || !s.inbox.Unoccupied() {
		return
	}
	s.dropHeadStart()
	h := &headStart{name: draft.Name, claimed: make(chan struct{}), done: make(chan struct{})}
	ctx, h.stop = context.WithCancel(ctx)
	s.headStart = h
	expected := wire.File{
		Op: wire.FileWrite, Path: filename.ExpandHome(draft.Folder, s.hold.Env["HOME"]), Archive: draft.Folder != "", MaxSize: s.hold.Resolve().MaxFileSize,
	}
	s.beside.run(ctx, "", func(ctx context.Context) error {
		defer h.stop()
		defer close(h.done)
		h.err = s.stage(ctx, h, draft.Draft, &expected)
		return nil
	}, func(error) error { return nil })
}

func (s *server) stage(ctx context.Context, h *headStart, draft blob.Draft, expected *wire.File) error {
	objects, err := s.hold.Store.Objects(ctx, s.hold.Address.Tenant)
	if err != nil {
		return err
	}
	content, err := objects.Overhear(ctx, s.hold.Address, draft)
	if err != nil {
		return err
	}
	go func() {
		select {
		case <-h.claimed:
			content.EndAt(h.upload.Object.Size)
		case <-ctx.Done():
		}
	}()
	source := source{Reader: content, limit: expected.MaxSize}
	err = s.runner.Stage(ctx, &source, expected, func() (string, string) { return h.upload.Key, h.upload.Object.Checksum() })
	if err == nil && source.read != h.upload.Object.Size {
		return errors.New("the draft is larger than its object")
	}
	return err
}

// claimHeadStart returns the head start if it is for this upload, and otherwise nil.
func (s *server) claimHeadStart(upload inbox.Upload) *headStart {
	h := s.headStart
	if h == nil || h.name != upload.Object.Name {
		s.dropHeadStart()
		return nil
	}
	s.headStart, h.upload = nil, upload
	close(h.claimed)
	return h
}

func (s *server) dropHeadStart() {
	if s.headStart != nil {
		s.headStart.stop()
		s.headStart = nil
	}
}

// finish reports whether the runner has the object. It stops once ctx ends.
func (h *headStart) finish(ctx context.Context) bool {
	if h == nil {
		return false
	}
	defer context.AfterFunc(ctx, h.stop)()
	<-h.done
	return h.err == nil
}
