package ingest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"hash/crc32"
	"reflect"
	"slices"
	"sync/atomic"
	"time"
	"weak"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/session/usage"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	// usageDesks is how many answers are added up at once. A tenant has one at a time.
	usageDesks = 8
	// keepUsageFor is how long an answer waits for its further pages to be asked for.
	keepUsageFor = 30 * time.Second
)

// desk is where a share of the tenants have their usage added up.
type desk struct {
	turn chan struct{}
	// kept spares the later pages of a long answer the reading of every day again.
	kept atomic.Pointer[keptUsage]
}

type keptUsage struct {
	query events.UsageQuery
	events.Usage
}

func newDesks() (desks [usageDesks]*desk) {
	for i := range desks {
		desks[i] = &desk{turn: make(chan struct{}, 1)}
	}
	return desks
}

func (a *answerer) usage(ctx context.Context, tenant string, body []byte) (page api.UsagePage, err error) {
	var request api.UsageRequest
	if err := cmp.Or(checkScope(tenant, ""), decode(body, &request)); err != nil {
		return page, badRequest(err)
	}
	query, err := request.Complete(time.Now())
	if err != nil {
		return page, badRequest(err)
	}
	d := a.desks[crc32.ChecksumIEEE([]byte(tenant))%usageDesks]
	if kept := d.kept.Load(); kept != nil && request.After != nil && kept.Tenant == tenant && reflect.DeepEqual(kept.query, query) {
		return pageOfUsage(kept.Usage, request.After), nil
	}
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return page, ctx.Err()
	}
	whole, err := a.addUp(ctx, tenant, query)
	if errors.Is(err, usage.ErrTooManyRows) {
		err = badRequest(err)
	}
	if page = pageOfUsage(whole, request.After); err == nil && page.More {
		d.keep(&keptUsage{query, whole})
	}
	return page, err
}

func (d *desk) keep(kept *keptUsage) {
	d.kept.Store(kept)
	// The timer must not hold on to an answer that has been replaced.
	same := weak.Make(kept)
	time.AfterFunc(keepUsageFor, func() { d.kept.CompareAndSwap(same.Value(), nil) })
}

func (a *answerer) addUp(ctx context.Context, tenant string, query events.UsageQuery) (answer events.Usage, err error) {
	sum := usage.NewSum(query)
	if err := a.census.Unfiled(ctx, tenant, query.Session, sum); err != nil {
		return answer, err
	}
	keptSince, err := a.store.ReadUsage(ctx, tenant, query, sum.Filed)
	if err != nil {
		return answer, err
	}
	if answer, err = sum.Answer(); err != nil {
		return answer, err
	}
	if answer.Tenant = tenant; keptSince.After(query.From) {
		answer.KeptSince = keptSince.UTC()
	}
	if query.Session == "" && len(query.Labels) == 0 {
		answer.HeldBytes = new(int64)
		*answer.HeldBytes, err = a.catalog.Used(ctx, tenant)
	}
	return answer, err
}

func pageOfUsage(whole events.Usage, after *events.UsageRow) api.UsagePage {
	if after != nil {
		first, found := slices.BinarySearchFunc(whole.Rows, *after, events.UsageRow.Compare)
		if found {
			first++
		}
		whole.Rows = whole.Rows[first:]
	}
	size := 0
	for i, row := range whole.Rows {
		encoded, _ := json.Marshal(row) // Text, times and finite numbers always encode.
		if size += len(encoded); size > api.MaxPageBytes {
			whole.Rows = whole.Rows[:i]
			return api.UsagePage{Usage: whole, More: true}
		}
	}
	return api.UsagePage{Usage: whole}
}
