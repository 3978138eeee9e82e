package dev

import (
	"encoding/hex"
	"fmt"
	"maps"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/dev/connection"
	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/internal/service/provider"
)

// greet says where everything is. The token is in a fragment, which a browser sends to no server.
func (d *dev) greet() {
	var text strings.Builder
	row := func(name, value string) { fmt.Fprintf(&text, "  %-12s %s\n", name, value) }

	text.WriteString("Lullwake is ready. Ctrl-C stops it.\n\n")
	if nats, err := url.Parse(d.info.NATSURL); err == nil {
		row("NATS", "nats://"+nats.Host)
	}
	row("HTTP", d.info.HTTPURL)
	if d.catalog.HasTenant(catalog.DefaultName) {
		row("Dashboard", d.info.HTTPURL+"/#token="+d.info.Token)
	} else {
		row("Dashboard", d.info.HTTPURL+"/ (with a token from the profile file: dev's own is for the tenant default)")
	}
	for i, name := range slices.Sorted(maps.Keys(d.info.E2B)) {
		if setting := "export " + name + "=" + d.info.E2B[name]; i == 0 {
			row("E2B's SDKs", setting)
		} else {
			row("", setting)
		}
	}
	if ui := d.temporal.UI(); ui != "" {
		row("Temporal UI", ui)
	}
	if proxy := d.egress().ProxyURL; proxy.Host != "" {
		row("Egress proxy", proxy.String())
	}
	row("Credentials", d.folder.path(connection.FileName))
	row("Log", d.folder.path(LogFile))
	for _, name := range d.settings.recalled {
		row("Remembered", d.settings.spell(name))
	}
	if d.Provider == provider.Local {
		row("Sandboxes", "local: commands run as you, on this machine. This is no security boundary.")
	} else {
		row("Sandboxes", "Kubernetes, in "+strings.Join(d.catalog.Namespaces(), ", "))
	}
	fmt.Fprintf(d.Out, "%s\nTry: %slullwake exec demo -- echo hello\n", &text, d.dirSetting())
}

// e2bVariables has the token in the form that every release of those SDKs takes. With E2B_DOMAIN,
// nothing that they do can fall back on E2B's own servers.
func (d *dev) e2bVariables() map[string]string {
	return map[string]string{
		"E2B_API_URL": d.info.HTTPURL, "E2B_SANDBOX_URL": d.info.HTTPURL, "E2B_DOMAIN": d.portsDomain(),
		"E2B_API_KEY": "e2b_" + hex.EncodeToString([]byte(d.info.Token)),
	}
}

// portsDomain is not localhost itself, where each port would be a site of its own, and get no cookie from the others' pages.
func (d *dev) portsDomain() string {
	return fmt.Sprintf("lullwake.localhost:%d", d.web.Addr().(*net.TCPAddr).Port)
}

// dirSetting is what a shell needs before a command for the CLI to find this dev.
func (d *dev) dirSetting() string {
	dir := d.folder.dir
	if standard, err := connection.HomeDir(); err == nil && filepath.Clean(standard) == dir {
		return ""
	}
	return connection.DirVariable + "=" + service.ShellWord(dir) + " "
}
