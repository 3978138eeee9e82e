package telemetry

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// metrics are the series of some processes, by name.
type metrics map[string][]*dto.Metric

func exposition(t require.TestingT, p *harness.Process) string {
	status, body := get(t, "http://"+monitorOf(t, p)+"/metrics")
	require.Equal(t, http.StatusOK, status, body)
	return body
}

func scrape(t require.TestingT, processes ...*harness.Process) metrics {
	all := metrics{}
	for _, p := range processes {
		parser := expfmt.NewTextParser(model.LegacyValidation)
		families, err := parser.TextToMetricFamilies(strings.NewReader(exposition(t, p)))
		require.NoError(t, err)
		for name, family := range families {
			all[name] = append(all[name], family.Metric...)
		}
	}
	return all
}

// sum adds up the series that have every label=value. A histogram counts its observations.
// It is -1 if there is no such series.
func (m metrics) sum(name string, labels ...string) float64 {
	total, found := 0.0, false
	for _, series := range m[name] {
		var has []string
		for _, label := range series.Label {
			has = append(has, label.GetName()+"="+label.GetValue())
		}
		if !slices.ContainsFunc(labels, func(label string) bool { return !slices.Contains(has, label) }) {
			total += series.GetCounter().GetValue() + series.GetGauge().GetValue() + float64(series.GetHistogram().GetSampleCount())
			found = true
		}
	}
	if !found {
		return -1
	}
	return total
}

func TestEachThingIsCountedOnceWithSeveralReplicas(t *testing.T) {
	t.Parallel()
	// Two workers that continue as new all the time replay and hand over as much as workers can.
	// The reaper is off, since the backlog can fall short for a session that works on after its trim.
	stack := harness.Start(t, watched(harness.WithConfig(twoTenants), harness.WithFlags(harness.Worker, "--continue-after=3", "--reap-interval=0"))...)
	workers, ingests := []*harness.Process{stack.Worker, stack.AddWorker()}, []*harness.Process{stack.Ingest, secondIngest(t, stack)}
	assert.Zero(t, scrape(t, workers...).sum("lullwake_results_total", "tenant=acme", "outcome=lost"), "an alert needs a zero to rise from")

	acme := events.Address{Tenant: "acme", Session: "unlabelled"}
	sleeper, closer := harness.Probe(t, stack.Conn, acme), stack.Session(t, "closer")
	sleeper.Run("true")
	scrape(t, ingests...) // Later scrapes read only what has changed.
	suspend(sleeper)
	for range 2 {
		sleeper.SendAs("twice", &events.Exec{Command: events.Command{Line: "false"}}, nil)
	}
	sleeper.AwaitResults("twice", 1)
	sleeper.Run("true")
	suspend(sleeper)
	closer.Run("true")
	closer.OK(closer.Send(&events.SessionSuspend{Depth: events.DepthDoze}))
	closer.Run("true")
	scrape(t, ingests...)
	closer.OK(closer.Send(&events.SessionClose{}))
	closer.SendRaw(nil, []byte("not an event"))
	stranger := harness.Probe(t, stack.Conn, events.Address{Tenant: "stranger", Session: "unlabelled"})
	require.Equal(t, events.ReasonUnknownTenant, stranger.Result(stranger.Exec("true")).Reason)

	counted := scrape(t, workers...)
	for _, c := range []struct {
		want   float64
		name   string
		labels string
	}{
		{1, "lullwake_starts_total", "tenant=acme launch=cold"},
		{1, "lullwake_starts_total", "tenant=acme launch=resume"},
		{3, "lullwake_starts_total", ""},
		{2, "lullwake_start_seconds", "launch=cold"},
		{1, "lullwake_start_seconds", "launch=resume"},
		{5, "lullwake_event_to_start_seconds", ""},
		{1, "lullwake_dozes_total", "tenant=default end=thawed"},
		{1, "lullwake_dozes_total", ""},
		{4, "lullwake_results_total", "tenant=acme outcome=ok"},
		{1, "lullwake_results_total", "tenant=acme outcome=failed"},
		{1, "lullwake_results_total", "tenant=_other outcome=rejected"},
		{10, "lullwake_results_total", ""},
		{3, "lullwake_commands_total", "tenant=acme"},
		{5, "lullwake_commands_total", ""},
		{0, "lullwake_session_failures_total", ""},
	} {
		assert.Equal(t, c.want, counted.sum(c.name, strings.Fields(c.labels)...), "%s %s", c.name, c.labels)
	}
	streams, err := store.Open(t.Context(), stack.Conn)
	require.NoError(t, err)
	record, err := streams.Record(t.Context(), acme)
	require.NoError(t, err)
	assert.InEpsilon(t, record.Awake.Seconds(), counted.sum("lullwake_awake_seconds_total", "tenant=acme"), 1e-6)
	assert.InEpsilon(t, record.Asleep.Seconds(), counted.sum("lullwake_asleep_seconds_total", "tenant=acme"), 1e-6)
	assert.Positive(t, counted.sum("lullwake_dozing_seconds_total", "tenant=default"))
	for _, p := range slices.Concat(workers, ingests) {
		assert.NotRegexp(t, "unlabelled|closer|stranger", exposition(t, p))
	}

	awaitTotals := func(backlog float64) {
		t.Helper()
		for _, ingest := range ingests {
			eventually(t, func(c *assert.CollectT) {
				totals := scrape(c, ingest)
				assert.Equal(c, 1.0, totals.sum("lullwake_sessions"))
				assert.Equal(c, 1.0, totals.sum("lullwake_sessions", "tenant=acme", "state=suspended"))
				assert.InDelta(c, time.Since(record.ChangedAt).Seconds(), totals.sum("lullwake_oldest_session_seconds", "state=suspended"), 0.5)
				assert.Equal(c, 1.0, totals.sum("lullwake_dead_letters"))
				assert.Equal(c, 1.0, totals.sum("lullwake_dead_letters_total"))
				assert.Equal(c, backlog, totals.sum("lullwake_backlog_events"))
				assert.Zero(c, totals.sum("lullwake_unsignalled_events"))
			})
		}
	}
	awaitTotals(0)
	for _, worker := range workers {
		worker.Kill()
	}
	sleeper.Exec("true")
	sleeper.Exec("true")
	closer.Exec("true")
	stack.Session(t, "new").Exec("true")
	awaitTotals(4)

	// As the reaper does.
	log, err := streams.Log(t.Context(), false)
	require.NoError(t, err)
	require.NoError(t, log.Trim(t.Context(), acme, record.Input.Sequence))
	awaitTotals(4)
}

func TestWaitsAndFailuresAreToldApart(t *testing.T) {
	t.Parallel()
	stack := harness.Start(t, watched(harness.OwnNATS(), harness.WithConfig("tenants: {default: {quota: {awake: 1, wait: 1s}}}"))...)
	holder, queued := stack.Session(t, "holder"), stack.Session(t, "queued")
	holder.Run("true")
	holder.AwaitOutput(holder.Exec("echo held; sleep 300"), "held")
	require.Equal(t, events.ReasonQuota, queued.Result(queued.Exec("true")).Reason)

	counted := scrape(t, stack.Worker)
	assert.Equal(t, 1.0, counted.sum("lullwake_event_to_start_seconds", "woke=true"))
	assert.Equal(t, 1.0, counted.sum("lullwake_event_to_start_seconds", "woke=false"))
	assert.Equal(t, 1.0, counted.sum("lullwake_session_failures_total", "tenant=default", "reason=quota"))

	stack.NATS.Kill()
	eventually(t, func(c *assert.CollectT) {
		assert.Positive(c, scrape(c, stack.Worker).sum("lullwake_task_failures_total", "fault=ours"))
	})
}
