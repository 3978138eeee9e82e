package ingest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/vault"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/ingest/internal/census"
)

// collectTimeout is within Prometheus's default for a scrape.
const collectTimeout = 8 * time.Second

var (
	sessionsMetric = prometheus.NewDesc("lullwake_sessions", "Open sessions.", []string{"tenant", "state"}, nil)
	oldestMetric   = prometheus.NewDesc("lullwake_oldest_session_seconds", "The longest that any session has now been in a state.", []string{"state"}, nil)
	backlogMetric  = prometheus.NewDesc("lullwake_backlog_events", "Stored events that wait to be started or answered.", nil, nil)

	unsignalledMetric = prometheus.NewDesc("lullwake_unsignalled_events", "Stored events whose doorbell Temporal has not yet accepted.", nil, nil)
	delayMetric       = prometheus.NewDesc("lullwake_oldest_unsignalled_seconds", "How long the oldest unsignalled event has waited.", nil, nil)

	snapshotsMetric = prometheus.NewDesc("lullwake_snapshot_stored_bytes", "What a tenant's snapshots take of its budget for them.", []string{"tenant"}, nil)
	auditMetric     = prometheus.NewDesc("lullwake_audit_fill_ratio", "The part of its cap that a tenant's audit record holds.", []string{"tenant"}, nil)

	deadMetric      = prometheus.NewDesc("lullwake_dead_letters", "Dead letters that are kept.", nil, nil)
	deadTotalMetric = prometheus.NewDesc("lullwake_dead_letters_total", "Messages that have been dead-lettered.", nil, nil)
)

var openStates = slices.DeleteFunc(events.States(), func(s events.State) bool { return s == events.StateClosed })

// collector reads the installation's totals from NATS at each scrape, so every replica reports
// the same, with or without workers and Temporal. What cannot be read is left out, never stale.
type collector struct {
	ctx     context.Context
	streams *store.Store
	census  *census.Census

	// mu lets one scrape read at a time.
	mu sync.Mutex
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{sessionsMetric, oldestMetric, backlogMetric, unsignalledMetric, delayMetric, snapshotsMetric, auditMetric, deadMetric, deadTotalMetric} {
		descs <- desc
	}
}

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(c.ctx, collectTimeout)
	defer cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	kept, ever, deadErr := c.streams.CountDead(ctx)
	if deadErr == nil {
		metrics <- gauge(deadMetric, float64(kept))
		metrics <- prometheus.MustNewConstMetric(deadTotalMetric, prometheus.CounterValue, float64(ever))
	}
	unsignalled, delay, logErr := c.streams.Unsignalled(ctx)
	if logErr == nil {
		metrics <- gauge(unsignalledMetric, float64(unsignalled))
		metrics <- gauge(delayMetric, delay.Seconds())
	}
	used, usedErr := vault.NewCatalog(c.streams.Snapshots()).UsedByAll(ctx)
	for tenant, size := range used {
		metrics <- gauge(snapshotsMetric, float64(size), tenant)
	}
	sessionsErr := c.collectSessions(ctx, metrics)
	// This is last, since a cluster that lacks a server is slow to list its streams.
	fills, auditErr := c.streams.AuditFills(ctx)
	for tenant, fill := range fills {
		metrics <- gauge(auditMetric, fill, tenant)
	}
	if err := errors.Join(deadErr, logErr, usedErr, sessionsErr, auditErr); err != nil && c.ctx.Err() == nil {
		zerolog.Ctx(ctx).Warn().Err(err).Msg("some metrics cannot be read")
	}
}

func (c *collector) collectSessions(ctx context.Context, metrics chan<- prometheus.Metric) error {
	// Only a tenant of the profile file can open a session, which bounds the label.
	counts, oldest, err := c.census.Open(ctx)
	if err != nil {
		return err
	}
	for _, state := range openStates {
		metrics <- gauge(oldestMetric, oldest[state].Seconds(), string(state))
		for tenant, byState := range counts {
			metrics <- gauge(sessionsMetric, float64(byState[state]), tenant, string(state))
		}
	}
	backlog, err := c.streams.Backlog(ctx, c.census.Progress)
	if err == nil {
		metrics <- gauge(backlogMetric, float64(backlog))
	}
	return err
}

func gauge(desc *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}
