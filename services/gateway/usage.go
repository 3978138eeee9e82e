package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/sheet"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	usageTimeout = time.Minute
	// maxUsageSeries bounds the series of each metric, since producers choose names and labels.
	maxUsageSeries = 500
)

var usageFormats = map[string]func(*call, events.Usage) error{
	"json":    func(c *call, u events.Usage) error { return c.reply(http.StatusOK, u) },
	"csv":     (*call).replyCSV,
	"metrics": (*call).replyMetrics,
}

func (g *gateway) usage(c *call) error {
	query, err := c.usageQuery()
	format := cmp.Or(c.query.Get("format"), "json")
	switch {
	case err != nil:
		return err
	case usageFormats[format] == nil:
		return problem.BadRequest("format must be json, csv or metrics, not %.40q", format)
	case format == "metrics" && query.Step > 0:
		return problem.BadRequest("metrics have one value each, and so take no step")
	}
	used, err := c.client.Usage(c.within(usageTimeout), query)
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.CodeBadRequest {
		return problem.BadRequest("%v", refusal)
	} else if err != nil {
		return err
	}
	if !used.KeptSince.IsZero() {
		// Only JSON has a place for it in the body.
		c.w.Header().Set("Lullwake-Kept-Since", used.KeptSince.Format(time.RFC3339))
	}
	return usageFormats[format](c, used)
}

// usageQuery keeps to what the call's grant reaches. Ingest checks the rest.
func (c *call) usageQuery() (events.UsageQuery, error) {
	query := events.UsageQuery{By: c.query.Get("by"), Session: c.grant.Session}
	if c.query.Has("session") {
		query.Session = c.query.Get("session")
		if err := c.reach(query.Session); err != nil {
			return query, err
		}
	}
	if c.query.Has("step") {
		if err := query.Step.UnmarshalText([]byte(c.query.Get("step"))); err != nil {
			return query, problem.BadRequest("step: %v", err)
		}
	}
	err := cmp.Or(c.instant("from", &query.From), c.instant("to", &query.To), c.labels(&query.Labels))
	return query, err
}

func (c *call) replyCSV(u events.Usage) error {
	c.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	c.w.Header().Set("Content-Disposition", `attachment; filename="usage.csv"`)
	return sheet.WriteUsage(c.w, u)
}

func (c *call) replyMetrics(u events.Usage) error {
	promhttp.HandlerFor(usageMetrics(u), promhttp.HandlerOpts{}).ServeHTTP(c.w, c.r)
	return nil
}

// usageMetrics gives a series to each of the rows that were awake the longest, and one to the rest.
func usageMetrics(u events.Usage) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	gauge := func(name, help string, of func(events.Amounts) float64) {
		opts := prometheus.GaugeOpts{Name: "lullwake_usage_" + name, Help: help, ConstLabels: prometheus.Labels{"tenant": u.Tenant}}
		vector := prometheus.NewGaugeVec(opts, []string{"session", "label", "value", "rest"})
		registry.MustRegister(vector)
		if len(u.Rows) == 0 {
			vector.WithLabelValues("", "", "", "")
		}
		for i, row := range u.Rows {
			labels := []string{row.Session, row.Label, row.Value, ""}
			if i >= maxUsageSeries {
				labels = []string{"", "", "", "true"}
			}
			vector.WithLabelValues(labels...).Add(of(row.Amounts))
		}
	}
	slices.SortStableFunc(u.Rows, func(a, b events.UsageRow) int { return cmp.Compare(b.AwakeSeconds, a.AwakeSeconds) })
	gauge("awake_seconds", "Time with a pod in the period, but for dozing.", func(a events.Amounts) float64 { return a.AwakeSeconds })
	gauge("dozing_seconds", "Time dozing in the period.", func(a events.Amounts) float64 { return a.DozingSeconds })
	gauge("commands", "Commands, code and turns handed to sandboxes in the period.", func(a events.Amounts) float64 { return float64(a.Commands) })
	gauge("stored_bytes", "What snapshots added to the store in the period.", func(a events.Amounts) float64 { return float64(a.StoredBytes) })
	return registry
}
