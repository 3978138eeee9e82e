package dev

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"go.temporal.io/sdk/client"
)

const healthTimeout = 3 * time.Second

// connections are what the services work through.
type connections struct {
	nats     *nats.Conn
	temporal client.Client
}

// health asks both servers, through the services' own connections.
func (d *dev) health(ctx context.Context) error {
	c := d.serving.Load()
	if c == nil {
		return errors.New("starting or stopping")
	}
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	if err := c.nats.FlushWithContext(ctx); err != nil {
		return fmt.Errorf("NATS: %w", err)
	}
	if _, err := c.temporal.CheckHealth(ctx, nil); err != nil {
		return fmt.Errorf("Temporal: %w", err)
	}
	return nil
}
