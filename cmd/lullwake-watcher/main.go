// Command lullwake-watcher tells each session's workflow what becomes of its sandbox.
package main

import (
	"context"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/heap"
	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/internal/service/provider"
	"github.com/lullwake/lullwake/services/watcher"
)

func main() {
	heap.Tighten()
	service.Main("watcher", declare)
}

func declare(f *service.Flags) service.Run {
	temporal, sandboxes := service.TemporalFlags(f), provider.Flags(f)

	return func(ctx context.Context, ready func()) (err error) {
		c := watcher.Config{Ready: ready}
		if c.Provider, _, err = sandboxes.Open(ctx, catalog.DefaultProfile()); err != nil {
			return err
		}
		if c.Temporal, err = temporal.Connect(ctx); err != nil {
			return err
		}
		defer c.Temporal.Close()
		return watcher.Run(ctx, c)
	}
}
