// Package problem is how the gateway reports an error: as application/problem+json, RFC 9457.
package problem

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
)

// ContentType is the media type of a problem.
const ContentType = "application/problem+json"

// Problem is an error that may be shown to the client.
type Problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	// Code is stable, for programs.
	Code string `json:"code"`
}

// New returns a problem whose detail is the formatted text.
func New(status int, code, format string, args ...any) *Problem {
	return &Problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...), Code: code}
}

// BadRequest is a fault in the request that has no code of its own.
func BadRequest(format string, args ...any) *Problem {
	return New(http.StatusBadRequest, "bad_request", format, args...)
}

// Forbidden is a request that the token does not allow.
func Forbidden(format string, args ...any) *Problem {
	return New(http.StatusForbidden, "forbidden", format, args...)
}

// InsufficientScope is a request that the token's scopes do not allow.
func InsufficientScope(cause error) *Problem {
	return New(http.StatusForbidden, "insufficient_scope", "%v", cause)
}

func (p *Problem) Error() string { return p.Detail }

// Of returns the problem in err. Any other error may name internal things, so its text stays out.
func Of(err error) *Problem {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p
	}
	return New(http.StatusInternalServerError, "internal", "the gateway failed; its log has the cause")
}

// Write sends err.
func Write(w http.ResponseWriter, err error) {
	p, header := Of(err), w.Header()
	// It tells the gateway's answer from that of a sandbox's server, even without a body.
	header.Set("Lullwake-Problem", p.Code)
	if p.Status == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", "Bearer")
	}
	p.WriteAs(w, ContentType, p)
}

// WriteAs sends the problem's status, with a body of the caller's in JSON.
func (p *Problem) WriteAs(w http.ResponseWriter, contentType string, body any) {
	header := w.Header()
	header.Set("Content-Type", contentType)
	header.Set("X-Content-Type-Options", "nosniff")
	if p.Status == http.StatusTooManyRequests || p.Status == http.StatusServiceUnavailable {
		header.Set("Retry-After", "1")
	}
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}
