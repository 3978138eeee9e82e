package relay

import (
	"context"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

// stir notes traffic on one of the session's tunnels.
func (s *session) stir() {
	s.activeAt.Store(time.Now().UnixNano())
	s.active.Raise()
}

// thaw wakes a session that dozes through traffic. Its tunnels stay open, and nobody hears a touch.
func (s *session) thaw(ctx context.Context, streams *store.Store) {
	if err := s.sendWake(ctx, streams); err != nil && ctx.Err() == nil {
		zerolog.Ctx(ctx).Warn().Err(err).Str("tenant", s.address.Tenant).Str("session", s.address.Session).
			Msg("cannot wake the session for its traffic; retrying")
		s.active.Raise()
	}
}

func (s *session) sendWake(ctx context.Context, streams *store.Store) error {
	rec, err := streams.Record(ctx, s.address)
	if err != nil || !rec.Dozes() || s.activeAt.Load() <= rec.ActiveAt.UnixNano() {
		return err
	}
	// There is one id for each doze, so whatever other workers send is a duplicate.
	id := fmt.Sprintf("traffic-%d-%d", rec.OpenedAt.UnixMilli(), rec.ChangeCount)
	if id == s.wake {
		return nil
	}
	wake, err := events.New(s.address.Source(), id, &events.SessionWake{})
	if err != nil {
		return err
	}
	if err = streams.Send(ctx, s.address, wake, events.Actor{Via: events.ViaTunnel}); err == nil {
		s.wake = id
	}
	return err
}
