package proxy

import (
	"context"
	"net/http"
	"net/netip"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lullwake/lullwake/internal/catalog"
)

// linger is how long an exchange that is over waits for its client.
const linger = time.Second

// exchange is one request or tunnel. While it lasts it is checked again and again, and cut once it
// would no longer be allowed to start.
type exchange struct {
	proxy   *Proxy
	w       http.ResponseWriter
	r       *http.Request
	control *http.ResponseController
	from    netip.Addr
	ctx     context.Context
	cancel  context.CancelFunc

	// These are set before the watch starts.
	ask
	caller  Caller
	session *session
	egress  *catalog.Egress

	// answered says that a status has been sent, and refused that it was the proxy's own.
	answered, refused bool
	// handedBack says that the server has the connection again, for further requests.
	handedBack bool
	// upstream is the address in use, once there is one.
	upstream         atomic.Pointer[netip.Addr]
	reading, writing wait
	bodyRead         atomic.Bool

	mu      sync.Mutex
	timer   *time.Timer
	settled bool
	cutBy   *refusal
}

func (p *Proxy) begin(w http.ResponseWriter, r *http.Request) *exchange {
	x := &exchange{proxy: p, w: w, r: r, control: http.NewResponseController(w), from: addressOf(r.RemoteAddr)}
	if r.URL.Scheme == "https" {
		// Busybox's wget closes its side once it has asked, which the server takes for a hang-up.
		// As in a half-closed tunnel, only silence ends it then.
		x.r = r.WithContext(context.WithoutCancel(r.Context()))
		context.AfterFunc(r.Context(), x.reading.begin)
	}
	x.ctx, x.cancel = context.WithCancel(x.r.Context())
	x.bodyRead.Store(r.ContentLength == 0 || r.Method == http.MethodConnect)
	return x
}

func (x *exchange) end() {
	cut := x.settle()
	x.cancel()
	if x.handedBack {
		return
	}
	if cut != nil && !x.refused {
		// What was cut must not look whole.
		panic(http.ErrAbortHandler)
	}
	// The server writes what is still buffered after the watch has ended.
	_ = x.control.SetWriteDeadline(time.Now().Add(x.proxy.limits.stall))
	if !x.bodyRead.Load() {
		// The server would wait for the rest of the body for ever.
		_ = x.control.SetWriteDeadline(time.Now().Add(x.proxy.limits.header))
		_ = x.control.Flush()
		_ = x.control.SetReadDeadline(time.Now().Add(linger))
		x.r.Body.Close()
	}
}

// connected notes the last step of a decision to allow.
func (x *exchange) connected(remote string) {
	ip := addressOf(remote)
	x.upstream.Store(&ip)
	x.proxy.log.Info().Func(x.describe).Stringer("address", ip).Msg("egress allowed")
}

// watch sets the next check.
func (x *exchange) watch() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.settled {
		return
	}
	x.timer = time.AfterFunc(x.proxy.options.Recheck, func() {
		if refused := x.recheck(); refused != nil {
			x.cut(refused)
		} else {
			x.watch()
		}
	})
}

func (x *exchange) recheck() *refusal {
	if x.proxy.ctx.Err() != nil {
		return deny(reasonUnavailable, "the proxy is stopping; try again")
	}
	if stall := x.proxy.limits.stall; x.reading.longerThan(stall) || x.writing.longerThan(stall) {
		return deny(reasonStalled, "nothing has moved for %s", stall)
	}
	caller, refused := x.identify()
	if refused != nil {
		return refused
	}
	if caller != x.caller {
		return deny(reasonUnknownCaller, "the identity that opened this connection has ended")
	}
	egress, refused := x.permitted(x.ask)
	if refused != nil || egress == x.egress {
		return refused
	}
	if !reflect.DeepEqual(egress.Routes[x.route], x.egress.Routes[x.route]) {
		return deny(reasonNotAllowed, "the route %q has changed; try again", x.route)
	}
	if ip := x.upstream.Load(); ip != nil {
		return guard(x.target, *ip, egress.PrivateRanges)
	}
	return nil
}

func (x *exchange) cut(why *refusal) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.settled {
		return
	}
	// If the context has ended, the client has gone, and the check failed for no other reason.
	if x.ctx.Err() == nil {
		x.record(why, "egress cut")
	}
	x.settled, x.cutBy = true, why
	x.cancel()
	// No context ends a read or a write that is under way.
	_ = x.control.SetReadDeadline(time.Now())
	_ = x.control.SetWriteDeadline(time.Now().Add(linger))
}

// settle ends the watch, and says why the exchange was cut, if it was.
func (x *exchange) settle() *refusal {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.settled = true
	if x.timer != nil {
		x.timer.Stop()
	}
	return x.cutBy
}

// wait times a read or a write.
type wait struct{ since atomic.Pointer[time.Time] }

func (w *wait) begin() { w.since.Store(new(time.Now())) }
func (w *wait) end()   { w.since.Store(nil) }

// prolong restarts a wait that has begun.
func (w *wait) prolong() {
	if since := w.since.Load(); since != nil {
		w.since.CompareAndSwap(since, new(time.Now()))
	}
}

func (w *wait) longerThan(limit time.Duration) bool {
	since := w.since.Load()
	return since != nil && time.Since(*since) > limit
}
