package serve

import (
	"context"
	"time"

	"github.com/rs/zerolog"
)

// reconnectTime is how long the terminals that the last worker carried have to come back. A client
// notices within a beat of its tunnel that the worker has stopped.
const reconnectTime = 3 * time.Second

// upgradePossible answers an [inbox.AskUpgrade]. In doubt the runner stays.
func (s *server) upgradePossible(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, reconnectTime+pollInterval)
	defer cancel()
	can, err := s.sandbox.CanUpgrade(ctx)
	if err != nil {
		zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot give the sandbox a newer runner")
	}
	if !can {
		return false
	}
	time.Sleep(time.Until(s.began.Add(reconnectTime)))
	defer s.countTouch()
	return !s.hold.Store.MayHaveTunnels(ctx, s.hold.Address)
}
