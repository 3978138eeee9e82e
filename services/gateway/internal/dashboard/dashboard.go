// Package dashboard serves the gateway's web page. The page holds no data: it calls the HTTP API
// with a token that its user gives it.
package dashboard

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
)

// Prefix is the path under which the page's scripts, styles and images are served.
const Prefix = "/dashboard/"

// policy lets the page run only its own files and talk only to its own origin. With no Trusted
// Types policy allowed, the browser refuses every way to turn a string into markup or code.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed web/*.html web/*.css web/*.js web/*.svg web/xterm/*.mjs web/xterm/*.css web/xterm/LICENSE*
var web embed.FS

// The system's own table of types may lack these or have them wrong.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".mjs":  "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Serve answers with the page at / and its assets under [Prefix]. It needs no token.
func Serve(w http.ResponseWriter, r *http.Request) {
	name, found := strings.CutPrefix(r.URL.Path, Prefix)
	if r.URL.Path == "/" {
		name, found = "index.html", true
	}
	content, err := read(name)
	if !found || err != nil {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	header.Set("Content-Type", cmp.Or(contentTypes[path.Ext(name)], "text/plain; charset=utf-8"))
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	// Checked on every load, so that an upgrade never mixes old modules with new ones.
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}

// read makes states.js from the table of states. web/states.d.ts has its types.
func read(name string) ([]byte, error) {
	if name != "states.js" {
		return web.ReadFile("web/" + name)
	}
	var states [][]any
	for _, s := range events.States() {
		states = append(states, []any{s, map[string]bool{
			"hasPod": s.HasPod(), "takesWork": s.TakesWork(), "starts": s.Starts(), "ends": s.Ends(),
		}})
	}
	encoded, err := json.Marshal(states)
	return fmt.Appendf(nil, "export const states = new Map(%s);\n", encoded), err
}
