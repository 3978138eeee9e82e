package store

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// outages say nothing about the request that met them.
var outages = []error{
	context.Canceled, context.DeadlineExceeded, ErrConflict, ErrNewerFormat,
	nats.ErrTimeout, nats.ErrNoResponders, nats.ErrDisconnected, nats.ErrConnectionClosed, nats.ErrConnectionDraining,
	nats.ErrConnectionReconnecting, nats.ErrReconnectBufExceeded, jetstream.ErrNoStreamResponse, jetstream.ErrStreamNotFound,
}

// Passing reports whether an error is known to be one that the same request need not meet again.
func Passing(err error) bool {
	if apiErr, ok := errors.AsType[*jetstream.APIError](err); ok && apiErr.Code >= http.StatusTooManyRequests {
		return true
	}
	return Refused(err) || slices.ContainsFunc(outages, func(outage error) bool { return errors.Is(err, outage) })
}
