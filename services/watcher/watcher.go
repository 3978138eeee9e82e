// Package watcher tells each session's workflow what the cluster shows of its sandbox.
//
// It only reads, and it sends whole states that the workflow checks for staleness, so any number
// of watchers may run. With none, sessions fall back on slower reads of their own.
package watcher

import (
	"context"
	"fmt"

	"go.temporal.io/sdk/client"

	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Config is what a watcher runs on.
type Config struct {
	Temporal client.Client
	Provider sandbox.Provider
	// Ready, if set, is called once the watcher has begun.
	Ready func()
}

// Run watches until ctx ends.
func Run(ctx context.Context, config Config) error {
	r := startRelay(ctx, func(ctx context.Context, status sandbox.Status) error {
		return ring.Observe(ctx, config.Temporal, status)
	})
	defer r.stop()
	if config.Ready != nil {
		config.Ready()
	}
	report := func(status sandbox.Status) {
		if !status.Ref.IsSpare() {
			r.report(status)
		}
	}
	if err := config.Provider.Watch(ctx, report); err != nil && ctx.Err() == nil {
		return fmt.Errorf("watch sandboxes: %w", err)
	}
	return nil
}
