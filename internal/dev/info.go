package dev

import (
	"os"
	"path/filepath"

	"github.com/lullwake/lullwake/internal/dev/connection"
	"github.com/lullwake/lullwake/internal/service/provider"
)

func (d *dev) connectionInfo() connection.Info {
	info := d.info
	info.TemporalAddress, info.Provider = d.temporal.Address(), d.Provider
	// Without a working folder, no relative path could have been read.
	if d.ConfigFile != "" {
		info.ConfigFile, _ = filepath.Abs(d.ConfigFile)
	}
	if files := filepath.SplitList(os.Getenv("KUBECONFIG")); len(files) == 1 && d.Provider == provider.Kubernetes {
		info.Kubeconfig, _ = filepath.Abs(files[0])
	}
	return info
}
