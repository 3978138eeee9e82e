package doctor

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/spares"
	"github.com/lullwake/lullwake/internal/store"
)

// Spares checks each stock that the catalog asks for. Without them sessions only start more slowly.
func (e Exam) Spares(ctx context.Context, conn *nats.Conn, tenants *catalog.Catalog, report Report) {
	for _, key := range spares.Ordered(tenants) {
		report.on("spares", key.String(), e.stock(ctx, conn, key, spares.OrderFor(tenants, key, 0).Count))
	}
}

func (e Exam) stock(ctx context.Context, conn *nats.Conn, key spares.Key, wanted int) Finding {
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	var stock *spares.Stock
	streams, err := store.Open(ctx, conn)
	if err == nil {
		stock, err = streams.Stock(ctx, key)
	}
	if err != nil {
		return fail("cannot read them: "+err.Error(), "See to the streams first.")
	}
	tally := fmt.Sprintf("%d of %d ready", stock.Count(spares.Ready), wanted)
	switch {
	case stock.Count(spares.Ready) >= wanted:
		return pass("%s", tally)
	case stock.Revision == 0:
		return warn(tally+": no worker has begun to make them", e.revive("worker"))
	case stock.Trouble != "":
		return warn(tally+": "+stock.Trouble, "Give the profile's pool what it lacks to start a pod, or lower the profile's spares.")
	}
	return warn(tally, "Run doctor again in a minute. If sessions take them faster than they are made, raise the profile's spares.")
}
