package dev

import (
	"path/filepath"

	"github.com/lullwake/lullwake/internal/dev/connection"
)

func (d *dev) connectionInfo() connection.Info {
	info := d.info
	info.TemporalAddress, info.Provider, info.ConfigFile = d.temporal.Address(), d.Provider, d.ConfigFile
	if files := filepath.SplitList(d.settings.values[kubeconfigSetting]); len(files) == 1 {
		info.Kubeconfig = files[0]
	}
	return info
}
