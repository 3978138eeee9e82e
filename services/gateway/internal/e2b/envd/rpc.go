package envd

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"strconv"
	"time"

	"connectrpc.com/connect"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	// maxMessage bounds a request that is held in memory.
	maxMessage = 4 << 20
	// maxQuiet is the longest that a stream goes without a message, for proxies and to find dead clients.
	maxQuiet = 20 * time.Second
)

var rpcOptions = connect.WithHandlerOptions(connect.WithReadMaxBytes(maxMessage), connect.WithCompressMinBytes(math.MaxInt))

func unary[In, Out any](method string, needs events.Scopes, serve func(*call, context.Context, *In) (*Out, error)) route {
	return rpc(method, needs, connect.NewUnaryHandlerSimple(method, func(ctx context.Context, in *In) (*Out, error) {
		c := callIn(ctx)
		out, err := serve(c, ctx, in)
		return out, c.failRPC(ctx, err)
	}, rpcOptions))
}

func serverStream[In, Out any](method string, needs events.Scopes, serve func(*call, context.Context, *In, func(*Out) error) error) route {
	return rpc(method, needs, connect.NewServerStreamHandlerSimple(method, func(ctx context.Context, in *In, out *connect.ServerStream[Out]) error {
		c := callIn(ctx)
		c.w.Header().Set("X-Accel-Buffering", "no")
		return c.failRPC(ctx, serve(c, ctx, in, out.Send))
	}, rpcOptions))
}

func clientStream[In, Out any](method string, needs events.Scopes, serve func(*call, context.Context, *connect.ClientStream[In]) (*Out, error)) route {
	return rpc(method, needs, connect.NewClientStreamHandlerSimple(method, func(ctx context.Context, in *connect.ClientStream[In]) (*Out, error) {
		c := callIn(ctx)
		answerEarly(c.w)
		out, err := serve(c, ctx, in)
		return out, c.failRPC(ctx, err)
	}, rpcOptions))
}

func rpc(method string, needs events.Scopes, handler http.Handler) route {
	return route{"POST " + method, needs, func(c *call) error {
		// Connect's own refusal has the code that the SDKs take for a rate limit.
		if c.r.ContentLength > maxMessage && method != processService+"StreamInput" {
			_, _ = io.CopyN(io.Discard, c.r.Body, 16*maxMessage) // A client that is still sending would miss the answer.
			return problem.BadRequest("the request has over %d MiB: send input in pieces of up to 2 MiB, or write it to a file", maxMessage>>20)
		}
		// Closing it would wait for the client's stream to end, with the answer still unsent.
		c.r.Body = io.NopCloser(c.r.Body)
		handler.ServeHTTP(flusher{c.w, c}, c.r)
		return nil
	}}
}

// flusher lets the last messages of a stream leave in one write, once the call has returned.
type flusher struct {
	http.ResponseWriter
	call *call
}

func (f flusher) Flush() {
	if !f.call.finishing {
		_ = http.NewResponseController(f.ResponseWriter).Flush() // A failure shows at the next write.
	}
}

// answerEarly keeps HTTP/1 from holding a response back until the request has ended. HTTP/2 needs no telling.
func answerEarly(w http.ResponseWriter) { _ = http.NewResponseController(w).EnableFullDuplex() }

// failRPC gives an error the code by which an SDK chooses its type.
func (c *call) failRPC(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return connect.NewError(connect.CodeDeadlineExceeded, errors.New("the call's time has run out"))
	}
	if coded, ok := errors.AsType[*connect.Error](err); ok {
		return coded
	}
	p, ok := errors.AsType[*problem.Problem](c.explain(err))
	if !ok {
		zerolog.Ctx(ctx).Warn().Ctx(ctx).Err(err).Str("route", c.r.Pattern).Msg("a call of E2B's API failed")
		return connect.NewError(connect.CodeInternal, errors.New("the gateway failed; its log has the cause"))
	}
	return rpcError(p)
}

// keepAliveEvery is how often a stream's client is to hear something.
func (c *call) keepAliveEvery() time.Duration {
	if seconds, err := strconv.ParseUint(c.r.Header.Get("Keepalive-Ping-Interval"), 10, 16); err == nil && seconds > 0 {
		return min(time.Duration(seconds)*time.Second, maxQuiet)
	}
	return maxQuiet
}
