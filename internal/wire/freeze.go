package wire

import "context"

// Freeze returns once every process in the sandbox stands still, with the timeouts of its work, and
// reports whether the whole outbox is acknowledged. It lasts until a Hello without KeepFrozen.
// Meanwhile the outbox flows and work can be cancelled, but new work gets [ErrQuiesced].
//
// It may be repeated. After a [*Failure] the runner is as it was.
func (c *Client) Freeze(ctx context.Context) (drained bool, err error) {
	if c.version < 2 {
		return false, Failf("unsupported", "this sandbox's runner is too old to freeze")
	}
	r, err := c.call(ctx, request{Op: opFreeze})
	return r.Quiesced, err
}
