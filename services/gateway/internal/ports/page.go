package ports

import (
	"crypto/rand"
	_ "embed"
	"fmt"
	"html/template"
	"net/http"
	"strings"

	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

//go:embed page.html
var pageText string

var page = template.Must(template.New("page").Parse(pageText))

var headings = map[string]string{
	"not_listening":  "Nothing is listening on this port yet",
	"bad_gateway":    "The server did not answer",
	"unauthorized":   "This page needs a new link",
	"forbidden":      "This page cannot be shown here",
	"denied":         "This port is not allowed",
	"no_session":     "There is no such session",
	"session_closed": "This session has closed",
}

// WantsPage reports whether a person will see the answer to a request, in a window or a frame.
func WantsPage(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.HasPrefix(r.Header.Get("Accept"), "text/html")
}

// WritePage is [problem.Write] for a person. If the fault may pass, the page tries again by itself.
func WritePage(w http.ResponseWriter, err error) {
	p, nonce := problem.Of(err), rand.Text()
	heading, known := headings[p.Code]
	if !known {
		heading = "This page is not available right now"
	}
	passes := p.Code == "not_listening" || p.Status == http.StatusTooManyRequests || p.Status == http.StatusServiceUnavailable
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Cache-Control", "no-store")
	header.Add("Content-Security-Policy", fmt.Sprintf("default-src 'none'; connect-src 'self'; img-src data:; style-src 'nonce-%s'; script-src 'nonce-%[1]s'", nonce))
	if passes {
		header.Set("Retry-After", "1")
	}
	w.WriteHeader(p.Status)
	// It fails only if the client has gone.
	_ = page.Execute(w, map[string]any{"Heading": heading, "Problem": p, "Passes": passes, "Nonce": nonce})
}
