package serve

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

const maxRestorePause = time.Minute

// restoring is how far Serve is with giving a thawed pod its requests back.
type restoring struct {
	underWay, givenUp bool
	// After a failure, the next try is at, which is pause later.
	at    time.Time
	pause time.Duration
}

func (s *server) freeze(ctx context.Context, question *inbox.Freeze) error {
	return call(ctx, "freeze", func(ctx context.Context) (err error) {
		question.Drained, err = s.runner.Freeze(ctx)
		if failure, refused := errors.AsType[*wire.Failure](err); refused {
			question.Refusal, err = failure.Reason+": "+failure.Message, nil
		}
		return err
	})
}

// restore has that done beside the loop, if it is still to do. The limits were left alone, so no work waits for it.
func (s *server) restore(ctx context.Context) {
	h, r := s.hold, &s.restoring
	if !h.Shrunk || s.inbox.Ending() || r.underWay || r.givenUp || time.Now().Before(r.at) {
		return
	}
	r.underWay = true
	restore, makeRoom, moving := s.sandbox.Restorer(), s.config.RoomOn(h.Address.Tenant, h.Task.Sandbox.Node), h.Moving != ""
	insist := func(ctx context.Context) error {
		for {
			err := restore(ctx)
			if moving || !errors.Is(err, sandbox.ErrNoRoom) || errors.Is(err, sandbox.ErrNeverRoom) {
				return err
			}
			if coming, failure := makeRoom(ctx); failure != nil {
				return failure
			} else if !coming || !await.Sleep(ctx, pollInterval) {
				return err
			}
		}
	}
	s.beside.run(ctx, "", insist, func(err error) error {
		r.underWay, r.pause = false, min(2*r.pause+time.Second, maxRestorePause)
		switch r.at = time.Now().Add(r.pause); {
		case err == nil:
			h.Restored()
		case errors.Is(err, sandbox.ErrNoRoom):
			h.FoundNoRoom(err.Error())
		case errors.Is(err, sandbox.ErrNoResize):
			// A node that was only silent gets a few more tries.
			r.givenUp = r.pause == maxRestorePause
			zerolog.Ctx(ctx).Debug().Err(err).Msg("the pod keeps the requests that it has")
		case ctx.Err() == nil:
			zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot give the pod its requests back yet")
		}
		return nil
	})
}
