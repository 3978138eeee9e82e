// Package budget has the rules for how much of the storage each tenant may keep. It does no I/O.
package budget

import (
	"fmt"
	"math"
	"strings"
)

// MinCap is the least cap of a stream. It holds one message.
const MinCap = 1 << 20

// Levels of [Budget.Pressure].
const (
	// From Nearly a tenant is watched closely, and its old ids may go.
	Nearly = 0.75
	// From Closed it may start no work. The rest is for the work that runs, and more than the
	// figures can be off by, so a tenant whose output was cut is not let in again at once.
	Closed = 0.9
	Spent  = 1.0
)

// Budget is what a tenant may keep. The zero value is no limit.
type Budget struct {
	Total int64
	// Objects is the cap of its object store.
	Objects int64
	// Weight is its part of all the tenants' budgets.
	Weight float64
}

// Share shares half of the storage among the tenants, of whom those with a quota of zero get equal
// parts. Any of several streams may have to hold a budget, so they cannot have it all.
func Share(storage int64, quotas map[string]int64) map[string]Budget {
	pool := float64(storage / 2)
	var named, others float64
	for _, quota := range quotas {
		if named += float64(quota); quota == 0 {
			others++
		}
	}
	// Quotas that promise more than there is leave the others something.
	each := max((pool-named)/max(others, 1), pool/float64(2*len(quotas)))
	sum := named + others*each
	budgets := map[string]Budget{}
	for name, total := range quotas {
		if total == 0 {
			total = int64(each)
		}
		if total > 0 {
			weight := float64(total) / sum
			budgets[name] = Budget{Total: total, Weight: weight, Objects: int64(min(float64(total), pool*weight) * 2 / 3)}
		}
	}
	return budgets
}

// PartOf returns the budget's part of a shared stream's cap, which is at most the whole budget.
func (b Budget) PartOf(limit int64) int64 {
	if limit <= 0 {
		return b.Total
	}
	return min(b.Total, int64(float64(limit)*b.Weight))
}

// AuditLoan is what an audit record that holds so much takes from its own tenant's room for objects,
// beyond its share: enough to be at most half full, and up to half of that room.
func (b Budget) AuditLoan(share, held int64) int64 {
	size := max(share, MinCap)
	for size < 2*held {
		size *= 2
	}
	return max(0, min(size-share, b.Objects/2, b.Objects-MinCap))
}

// Holding is what one tenant has in one stream.
type Holding struct {
	// What names it to users.
	What  string
	Bytes int64
	// All is what all tenants have there. Limit is set if the stream must never reach it.
	All, Limit int64
}

// Pressure is 1 when the tenant may store no more, and cause then says why.
func (b Budget) Pressure(holdings []Holding) (pressure float64, cause func() string) {
	if b.Total == 0 {
		return 0, nil
	}
	var used int64
	for _, h := range holdings {
		used += h.Bytes
	}
	pressure, cause = float64(used)/float64(b.Total), func() string {
		var parts []string
		for _, h := range holdings {
			parts = append(parts, FormatSize(h.Bytes)+" of "+h.What)
		}
		return fmt.Sprintf("the tenant has used its storage budget of %s, with %s", FormatSize(b.Total), strings.Join(parts, ", "))
	}
	for _, h := range holdings {
		if h.Limit <= 0 {
			continue
		}
		// Whoever holds four times what is still free has to stop, so some is always left for
		// those who hold less. The last eighth is for the results of work that has started.
		crowding := math.Inf(1)
		if free := h.Limit/8*7 - h.All; free > 0 {
			crowding = float64(h.Bytes) / float64(4*free)
		}
		if crowding > pressure {
			pressure, cause = crowding, func() string {
				if math.IsInf(crowding, 1) {
					return fmt.Sprintf("no storage budget is left for %s, as all tenants together hold %s of the %s that --storage gives it",
						h.What, FormatSize(h.All), FormatSize(h.Limit))
				}
				return fmt.Sprintf("the tenant has used its storage budget for %s, with %s of the %s that all tenants share",
					h.What, FormatSize(h.Bytes), FormatSize(h.Limit))
			}
		}
	}
	return pressure, cause
}

// Overruns reports whether a tenant has to be shut out of a log with this cap.
func (b Budget) Overruns(h Holding, limit int64) bool {
	crowded := limit > 0 && h.All >= limit/2
	return b.Total > 0 && (h.Bytes >= max(b.Total/2, MinCap) || crowded && h.Bytes >= b.PartOf(limit/4))
}

// FormatSize writes a number of bytes for people.
func FormatSize(bytes int64) string {
	size, unit := float64(bytes)/(1<<10), "KiB"
	for _, larger := range []string{"MiB", "GiB", "TiB"} {
		if size >= 1<<10 {
			size, unit = size/(1<<10), larger
		}
	}
	return fmt.Sprintf("%.1f %s", size, unit)
}
