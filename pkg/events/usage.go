package events

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
)

// What usage can be told apart by. ByLabel gives a row for each label, so a session counts in
// several. ByLabel + ":team" gives one for each value of that label.
const (
	BySession = "session"
	ByLabel   = "label"
	ByTenant  = "tenant"
)

// maxUsageSteps bounds the buckets of a period.
const maxUsageSteps = 1000

// UsageQuery asks what a tenant's sessions have used. The zero value is this month, by session.
type UsageQuery struct {
	// From is part of the period, and To is not. They default to the start of To's month in UTC, and now.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	By   string    `json:"by,omitempty"`
	// Step, if set, splits each row into buckets of this length, which count from From.
	Step Duration `json:"step,omitempty"`
	// Session, if set, is the only one to count. Labels must all have matched at the time of use.
	Session string            `json:"session,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
}

// Usage answers a [UsageQuery].
type Usage struct {
	Tenant string    `json:"tenant"`
	From   time.Time `json:"from"`
	To     time.Time `json:"to"`
	By     string    `json:"by"`
	Step   Duration  `json:"step,omitempty"`
	// KeptSince is set if the period begins before it. Earlier usage may have been deleted.
	KeptSince time.Time `json:"keptSince,omitzero"`
	// HeldBytes is what the tenant has in the snapshot store now. It is nil if the query has a filter.
	HeldBytes *int64  `json:"heldBytes,omitempty"`
	Total     Amounts `json:"total"`
	// Rows are in the order of their session, label, value and start. None is all zero.
	Rows []UsageRow `json:"rows"`
}

// UsageRow is what one group of sessions has used in the period, or in one step of it.
type UsageRow struct {
	Session string `json:"session,omitempty"`
	// Label is empty in the row of the sessions that lacked the one asked for, or had none.
	Label string    `json:"label,omitempty"`
	Value string    `json:"value,omitempty"`
	Start time.Time `json:"start,omitzero"`
	Amounts
}

// Amounts are the measures of usage.
type Amounts struct {
	// AwakeSeconds is all the time with a pod, starting and suspending included, but for DozingSeconds.
	AwakeSeconds  float64 `json:"awakeSeconds"`
	DozingSeconds float64 `json:"dozingSeconds"`
	// Commands counts each exec, code.run and turn that was handed to a sandbox and not rejected.
	Commands int64 `json:"commands"`
	// StoredBytes is what snapshots, a sleeper's too, added to the snapshot store.
	StoredBytes int64 `json:"storedBytes"`
}

// Compare orders rows.
func (r UsageRow) Compare(other UsageRow) int {
	return cmp.Or(cmp.Compare(r.Session, other.Session), cmp.Compare(r.Label, other.Label), cmp.Compare(r.Value, other.Value), r.Start.Compare(other.Start))
}

// Complete returns the query with its defaults and in whole milliseconds, or says what is wrong with it.
func (q UsageQuery) Complete(now time.Time) (UsageQuery, error) {
	q.By, q.To = cmp.Or(q.By, BySession), cmp.Or(q.To, now.Add(time.Millisecond)).UTC().Truncate(time.Millisecond)
	year, month, _ := q.To.Add(-time.Millisecond).Date()
	q.From = cmp.Or(q.From, time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)).UTC().Truncate(time.Millisecond)
	step := time.Duration(q.Step)
	switch {
	case q.From.Year() < 1970 || q.To.Year() > 9999:
		return q, errors.New("the period must be within the years 1970 to 9999")
	case !q.From.Before(q.To):
		return q, fmt.Errorf("from, %s, must be before to, %s", q.From.Format(time.RFC3339), q.To.Format(time.RFC3339))
	case step < 0 || step%time.Second != 0:
		return q, fmt.Errorf("step must be whole seconds, not %s", q.Step)
	case step > 0 && q.To.UnixMilli()-q.From.UnixMilli() > maxUsageSteps*step.Milliseconds():
		return q, fmt.Errorf("the period has over %d steps of %s; shorten it, or take longer steps", maxUsageSteps, q.Step)
	}
	if q.Session != "" {
		if err := checkName("session", q.Session); err != nil {
			return q, err
		}
	}
	if name, named := strings.CutPrefix(q.By, ByLabel+":"); named {
		return q, cmp.Or(checkLabels(map[string]string{name: ""}), checkLabels(q.Labels))
	}
	if q.By != BySession && q.By != ByLabel && q.By != ByTenant {
		return q, fmt.Errorf("by must be session, tenant, label or label:NAME, not %s", quote(q.By))
	}
	return q, checkLabels(q.Labels)
}

// HasLabels reports whether labels include all that are wanted.
func HasLabels(labels, wanted map[string]string) bool {
	for name, want := range wanted {
		if value, ok := labels[name]; !ok || value != want {
			return false
		}
	}
	return true
}
