package proxy

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/pkg/events"
)

// reasonHeader marks an answer as the proxy's own.
const reasonHeader = "Lullwake-Reason"

// reason is a kind of refusal.
type reason struct {
	code   string
	status int
	// reported says that the session gets an event.
	reported bool
}

var (
	reasonNotAllowed   = reason{"not_allowed", http.StatusForbidden, true}
	reasonAddress      = reason{"address_refused", http.StatusForbidden, true}
	reasonServerName   = reason{"server_name", http.StatusForbidden, true}
	reasonUnknownRoute = reason{"unknown_route", http.StatusForbidden, true}
	reasonNoSecret     = reason{"no_secret", http.StatusForbidden, true}
	reasonBadRequest   = reason{"bad_request", http.StatusBadRequest, true}
	reasonTooMany      = reason{"too_many_connections", http.StatusTooManyRequests, true}

	reasonUnknownCaller = reason{"unknown_caller", http.StatusProxyAuthRequired, false}
	reasonUnavailable   = reason{"unavailable", http.StatusServiceUnavailable, false}
	reasonStalled       = reason{"stalled", http.StatusRequestTimeout, false}
	reasonUpstream      = reason{"upstream_failed", http.StatusBadGateway, false}
)

// refusal is why an exchange did not start, or did not finish.
type refusal struct {
	reason
	// message is for the sandbox, and cause only for the log.
	message string
	cause   error
}

func deny(why reason, format string, args ...any) *refusal {
	return &refusal{reason: why, message: fmt.Sprintf(format, args...)}
}

func (r *refusal) because(cause error) *refusal {
	r.cause = cause
	return r
}

func (r *refusal) Error() string { return r.message }

// describe adds no path to a line of the log, since that may hold a key, and no query.
func (x *exchange) describe(entry *zerolog.Event) {
	entry.Stringer("from", x.from).Str("method", x.r.Method[:min(len(x.r.Method), 16)])
	if x.caller.Session != "" {
		entry.Str("tenant", x.caller.Tenant).Str("session", x.caller.Session).Str("profile", x.caller.Profile)
	}
	if x.target.Host != "" {
		entry.Stringer("target", x.target)
	}
	if x.route != "" {
		entry.Str("route", x.route)
	}
}

// record logs a refusal, and tells the session.
func (x *exchange) record(r *refusal, verdict string) {
	level := zerolog.InfoLevel
	if r.reason == reasonUnavailable || r.reason == reasonNoSecret {
		level = zerolog.WarnLevel
	}
	x.proxy.log.WithLevel(level).Func(x.describe).Str("reason", r.code).Str("detail", r.message).Err(r.cause).Msg(verdict)
	if r.reported {
		denied := events.EgressDenied{Reason: r.code, Message: r.message, Route: x.route}
		if x.target.Host != "" {
			denied.Target = x.target.String()
		}
		x.session.denials.add(x.proxy, x.caller.Address, denied)
	}
}

func (x *exchange) refuse(r *refusal) {
	switch cut := x.settle(); {
	case cut != nil:
		r = cut
	case r.reason == reasonUpstream:
		x.record(r, "egress failed")
	default:
		x.record(r, "egress denied")
	}
	if x.answered {
		return
	}
	x.answered, x.refused = true, true

	status, text := r.status, "lullwake: "+r.message+"\n"
	header := x.w.Header()
	clear(header)
	header.Set(reasonHeader, r.code)
	header.Set("Content-Type", "text/plain; charset=utf-8")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Length", strconv.Itoa(len(text)))
	header.Set("Connection", "close")
	if r.reason == reasonUnknownCaller && isDirect(x.r) {
		status = http.StatusUnauthorized
	} else if r.reason == reasonUnknownCaller {
		// git sends the key only when it is asked to.
		header.Set("Proxy-Authenticate", `Basic realm="lullwake"`)
	}
	_ = x.control.SetWriteDeadline(time.Now().Add(x.proxy.limits.header))
	if x.r.Method != http.MethodConnect || !x.refuseTunnel(status, text) {
		x.w.WriteHeader(status)
		_, _ = io.WriteString(x.w, text) // The client may have gone.
	}
}

// refuseTunnel puts the text in the status line too, which is all that most clients show.
func (x *exchange) refuseTunnel(status int, text string) (sent bool) {
	header := x.w.Header().Clone()
	conn, out, err := x.control.Hijack()
	if err != nil {
		return false
	}
	defer conn.Close()
	phrase := strings.Map(func(c rune) rune {
		if c < ' ' || c > '~' {
			return -1
		}
		return c
	}, text)
	_ = conn.SetWriteDeadline(time.Now().Add(x.proxy.limits.header))
	fmt.Fprintf(out, "HTTP/1.1 %d %s (%s)\r\n", status, http.StatusText(status), phrase)
	_ = header.Write(out)
	fmt.Fprint(out, "\r\n", text)
	_ = out.Flush() // The client may have gone.
	return true
}
