package quota

import (
	"context"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

// maxRounds keeps the loss to seven dozers. Each frees so little that more would go for nothing.
const maxRounds = 3

// dozer is a session that can be suspended to make room, and when it began to doze.
type dozer struct {
	address events.Address
	since   time.Time
}

func oldestFirst(a, b dozer) int { return a.since.Compare(b.since) }

// Node makes room on one, for a thawed pod that cannot have its requests back.
type Node struct {
	Name string
	// Tenant is that pod's. No other tenant loses its processes for it.
	Tenant string
	Store  *store.Store
	// Evict has a session suspend if it dozes.
	Evict func(context.Context, events.Address, signals.Why) error

	// suspects are the sessions that may have a frozen pod there.
	suspects []events.Address
	rounds   int
}

// MakeRoom suspends the tenant's oldest dozer there, and twice as many with each call. It
// reports whether any pod is on its way out.
func (n *Node) MakeRoom(ctx context.Context) (coming bool, err error) {
	if n.rounds == 0 {
		if n.suspects, err = n.Store.InLine(ctx, store.AwakeLine, n.Tenant); err != nil {
			return false, err
		}
	}
	var dozers []dozer
	var suspects []events.Address
	for _, address := range n.suspects {
		record, err := n.Store.Record(ctx, address)
		switch {
		case err != nil:
			return false, err
		case record.Node != n.Name:
		case record.Dozes():
			dozers, suspects = append(dozers, dozer{address, record.ChangedAt}), append(suspects, address)
		case record.Change.State == events.StateSuspending && !record.DozedAt.IsZero() && time.Since(record.ChangedAt) < stuckAfter:
			suspects, coming = append(suspects, address), true
		}
	}
	var batch []dozer
	if slices.SortFunc(dozers, oldestFirst); n.rounds < maxRounds {
		batch = dozers[:min(1<<n.rounds, len(dozers))]
	}
	n.suspects, n.rounds = suspects, n.rounds+1
	why := signals.Why{Reason: signals.ReasonNoRoom, Message: "it was dozing, and another session needed room on its node"}
	for _, d := range batch {
		if err := n.Evict(ctx, d.address, why); err != nil {
			return false, err
		}
	}
	return coming || len(batch) > 0, nil
}
