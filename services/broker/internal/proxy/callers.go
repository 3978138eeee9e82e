// Package proxy is the egress proxy: the one way out of a sandbox.
package proxy

import (
	"context"
	"errors"
	"net/netip"

	"github.com/lullwake/lullwake/pkg/events"
)

// Caller is the session that a request comes from.
type Caller struct {
	events.Address
	Profile string
	// Grant names the identity, or the session's life under a key. What is open under one grant is
	// cut when the caller turns out to have another.
	Grant string
}

// Callers says who is calling. The proxy asks at each request, and again and again while a
// connection is open, so the answers have to be cached.
type Callers interface {
	// Identify goes by the key if there is one, and otherwise by the source address. Its error wraps
	// [ErrUnknown] if the caller is nobody. Any other means that it cannot tell. It must return when
	// ctx ends.
	Identify(ctx context.Context, from netip.Addr, key string) (Caller, error)
}

// ErrUnknown marks a caller with no live identity and no good key.
var ErrUnknown = errors.New("unknown caller")
