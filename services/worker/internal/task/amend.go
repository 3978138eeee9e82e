package task

import (
	"context"
	"time"

	"github.com/rs/zerolog"
)

// A claim that is left with an old expiry deletes the workspace. So a change is tried until the
// cluster takes it, in every state, and several times within the expiry's grace.
const (
	firstAmendPause = 2 * time.Second
	maxAmendPause   = expiryGrace / 6
)

// update brings the claim in line with what session.open has changed.
func (h *hold) update(ctx context.Context) error {
	if !h.record.Amended {
		return nil
	}
	if err := h.Provider.Update(ctx, h.ref(), h.settings()); err != nil {
		return sandboxError{err}
	}
	h.setAmended(false)
	return nil
}

func (h *hold) setAmended(amended bool) {
	h.record.Amended, h.record.AmendAt, h.record.AmendPause, h.unsaved = amended, time.Time{}, 0, true
}

// tryUpdate does not let a cluster that fails or refuses get in the session's way.
func (h *hold) tryUpdate(ctx context.Context, timeout time.Duration) {
	r := h.record
	if !r.Amended || h.now().Before(r.AmendAt) {
		return
	}
	call, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := h.update(call); err != nil {
		zerolog.Ctx(ctx).Warn().Err(err).Msg("cannot give the sandbox the session's new labels or lifetime")
		r.AmendPause = min(max(2*r.AmendPause, firstAmendPause), maxAmendPause)
		r.AmendAt, h.unsaved = h.now().UTC().Add(r.AmendPause), true
	}
}

// amendAt is when a session without a pod is next to try, or zero.
func (h *hold) amendAt() time.Time {
	switch r := h.record; {
	case !r.Amended || !r.Sleeps():
		return time.Time{}
	case r.AmendAt.IsZero():
		return r.ChangedAt
	default:
		return r.AmendAt
	}
}
