package dev

import (
	"fmt"
	"net/url"
	"path/filepath"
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

// dirSetting is what a shell needs before a command for the CLI to find this dev.
func (d *dev) dirSetting() string {
	dir := d.folder.dir
	if standard, err := connection.HomeDir(); err == nil && filepath.Clean(standard) == dir {
		return ""
	}
	return connection.DirVariable + "=" + service.ShellWord(dir) + " "
}
