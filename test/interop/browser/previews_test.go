//go:build interop

package browser

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	devports "github.com/lullwake/lullwake/internal/dev/ports"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/system/connections"
)

func TestPreviewsUnderLocalhost(t *testing.T) {
	product := serveProduct(t)
	_, gateway := shared.Stack(t).AddGateway("--frame-origins", product)
	t.Parallel()
	playPreviews(t, gateway, product)
}

func TestPreviewsOverHTTPS(t *testing.T) {
	const hosts = "*.sandboxes.test"
	product, issued := serveProduct(t), connections.NewFiles(t).Certificates("tls", hosts, "127.0.0.1")
	_, gateway := shared.Stack(t).AddGateway("--frame-origins", product, "--ports-origin", "https://"+hosts, "--tls-cert", issued.Cert, "--tls-key", issued.Key)
	t.Parallel()
	address := strings.TrimPrefix(gateway, "http://")
	playPreviews(t, "https://"+address, product, "NODE_EXTRA_CA_CERTS="+issued.CA,
		fmt.Sprintf(`CHROMIUM_ARGS=["--host-resolver-rules=MAP %s %s", "--ignore-certificate-errors"]`, hosts, address))
}

// serveProduct serves a page that frames the address in its query, and returns its origin.
func serveProduct(t *testing.T) string {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `<!doctype html><meta name="referrer" content="%s"><iframe src="%s"></iframe>`,
			html.EscapeString(r.FormValue("referrer")), html.EscapeString(r.FormValue("src")))
	}))
	t.Cleanup(site.Close)
	return site.URL
}

func playPreviews(t *testing.T, gateway, product string, env ...string) {
	block, err := devports.Reserve(0)
	require.NoError(t, err)
	defer block.Close()
	vite := filepath.Join(harness.NodeProject(t, "testdata/vite"), "node_modules", "vite", "bin", "vite.js")
	play(t, "previews", append(env, "GATEWAY="+gateway, "TOKEN="+harness.TokenFor("ports"), "PRODUCT="+product,
		"VITE="+vite, fmt.Sprint("VITE_PORT=", block.Port(0)), fmt.Sprint("LATE_PORT=", block.Port(1)))...)
}
