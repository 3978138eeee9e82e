package gateway

import (
	"context"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/singleflight"

	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/pkg/client"
)

// eventSource is the source of the events that the gateway makes for a request.
const eventSource = "lullwake-gateway"

// clients has a connection for each tenant that has called, so one tenant's flood delays no other.
type clients struct {
	url     string
	options []nats.Option

	contacts   service.Contacts
	byTenant   sync.Map
	connecting singleflight.Group
}

func (cs *clients) of(tenant string) (*client.Client, error) {
	c, err, _ := cs.connecting.Do(tenant, func() (any, error) {
		if c, ok := cs.byTenant.Load(tenant); ok {
			return c, nil
		}
		c, err := client.Connect(cs.url, tenant, client.WithSource(eventSource), client.WithNATSOptions(cs.options...),
			client.WithNATSOptions(nats.Name(eventSource+" for "+tenant), nats.IgnoreAuthErrorAbort(), cs.contacts.Keep(context.Background())))
		if err == nil {
			cs.byTenant.Store(tenant, c)
		}
		return c, err
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", client.ErrUnavailable, err)
	}
	return c.(*client.Client), nil
}

func (cs *clients) close() {
	for _, c := range cs.byTenant.Range {
		c.(*client.Client).Close()
	}
}
