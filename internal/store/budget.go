package store

import (
	"fmt"
	"math"
	"strings"
)

// budget is what a tenant may keep. The zero value is no limit.
type budget struct {
	total int64
	// objects is the cap of its object store.
	objects int64
	// weight is its part of all the tenants' budgets.
	weight float64
}

// budgetsOf shares half of the storage among the tenants. Any of several streams may have to
// hold a budget, so they cannot have it all.
func budgetsOf(storage int64, tenants map[string]Tenant) map[string]budget {
	pool := float64(storage / 2)
	var named, others float64
	for _, tenant := range tenants {
		if named += float64(tenant.Quota); tenant.Quota == 0 {
			others++
		}
	}
	// Quotas that promise more than there is leave the others something.
	each := max((pool-named)/max(others, 1), pool/float64(2*len(tenants)))
	sum := named + others*each
	budgets := map[string]budget{}
	for name, tenant := range tenants {
		total := tenant.Quota
		if total == 0 {
			total = int64(each)
		}
		if total > 0 {
			weight := float64(total) / sum
			budgets[name] = budget{total: total, weight: weight, objects: int64(min(float64(total), pool*weight) * 2 / 3)}
		}
	}
	return budgets
}

// partOf returns the budget's part of a shared stream's cap, which is at most the whole budget.
func (b budget) partOf(limit int64) int64 {
	if limit <= 0 {
		return b.total
	}
	return min(b.total, int64(float64(limit)*b.weight))
}

// holding is what one tenant has in one stream.
type holding struct {
	// what names it to users.
	what  string
	bytes int64
	// all is what all tenants have there. limit is set if the stream must never reach it.
	all, limit int64
}

// pressure is 1 when the tenant may store no more, and cause then says why.
func (b budget) pressure(holdings []holding) (pressure float64, cause func() string) {
	if b.total == 0 {
		return 0, nil
	}
	var used int64
	for _, h := range holdings {
		used += h.bytes
	}
	pressure, cause = float64(used)/float64(b.total), func() string {
		var parts []string
		for _, h := range holdings {
			parts = append(parts, FormatSize(h.bytes)+" of "+h.what)
		}
		return fmt.Sprintf("the tenant has used its storage budget of %s, with %s", FormatSize(b.total), strings.Join(parts, ", "))
	}
	for _, h := range holdings {
		if h.limit <= 0 {
			continue
		}
		// Whoever holds four times what is still free has to stop, so some is always left for
		// those who hold less. The last eighth is for the results of work that has started.
		crowding := math.Inf(1)
		if free := h.limit/8*7 - h.all; free > 0 {
			crowding = float64(h.bytes) / float64(4*free)
		}
		if crowding > pressure {
			pressure, cause = crowding, func() string {
				if math.IsInf(crowding, 1) {
					return fmt.Sprintf("no storage budget is left for %s, as all tenants together hold %s of the %s that --storage gives it",
						h.what, FormatSize(h.all), FormatSize(h.limit))
				}
				return fmt.Sprintf("the tenant has used its storage budget for %s, with %s of the %s that all tenants share",
					h.what, FormatSize(h.bytes), FormatSize(h.limit))
			}
		}
	}
	return pressure, cause
}

// overruns reports whether a tenant has to be shut out of a log with this cap.
func (b budget) overruns(h holding, limit int64) bool {
	crowded := limit > 0 && h.all >= limit/2
	return b.total > 0 && (h.bytes >= max(b.total/2, minCap) || crowded && h.bytes >= b.partOf(limit/4))
}
