package hold

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
)

// A thing is counted by the task whose compare-and-set stored it, so the sum over all workers has
// it once, whatever is retried or replayed. No label takes a value that a producer or a sandbox chose.
var (
	starts = counter("lullwake_starts_total", "Sandboxes that became usable. A warm launch is a pool hit, a cold one a miss.", "tenant", "launch")

	results       = counter("lullwake_results_total", "Events that got their result.", "tenant", "outcome")
	failures      = counter("lullwake_session_failures_total", "Times that a session entered the failed state.", "tenant", "reason")
	awakeSeconds  = counter("lullwake_awake_seconds_total", "Time that sessions had a pod and were not dozing, added at each change of state.", "tenant")
	dozingSeconds = counter("lullwake_dozing_seconds_total", "Time that sessions dozed, added when they leave that state.", "tenant")
	dozes         = counter("lullwake_dozes_total", "Dozes that have ended: thawed, or for the reason of a suspend or close.", "tenant", "end")
	asleepSeconds = counter("lullwake_asleep_seconds_total", "Time that sessions were suspended, added when they leave that state.", "tenant")
	commands      = counter("lullwake_commands_total", "Commands, code and turns that were handed to a sandbox and not rejected.", "tenant")
	addedBytes    = counter("lullwake_stored_bytes_total", "What snapshots added to their store.", "tenant")
	taskFailures  = counter("lullwake_task_failures_total", "Attempts at a workflow's task that failed.", "task", "fault")

	startSeconds = histogram("lullwake_start_seconds", "From asking for a sandbox to its runner's answer.", "launch")
	waitSeconds  = histogram("lullwake_event_to_start_seconds",
		"From an event being stored to its work starting, queueing included. woke says whether it waited for a sandbox.", "woke")
)

// other stands for any value that is not known in advance. No tenant can have this name.
const other = "_other"

// thawed is the end of a doze whose processes went on.
const thawed = "thawed"

var (
	dozeEnds       = []string{thawed, signals.ReasonIdle, signals.ReasonRequested, signals.ReasonPodLost, signals.ReasonQuota, signals.ReasonNoRoom}
	launches       = []events.Launch{events.LaunchWarm, events.LaunchCold, events.LaunchResume}
	failureReasons = []string{signals.ReasonStartFailed, signals.ReasonSuspendFailed, signals.ReasonQuota}
	outcomes       = []events.Outcome{
		events.OutcomeOK, events.OutcomeFailed, events.OutcomeTimeout, events.OutcomeCancelled, events.OutcomeLost, events.OutcomeRejected,
	}
)

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return promauto.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}

func histogram(name, help string, labels ...string) *prometheus.HistogramVec {
	buckets := []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 20, 30, 60, 120, 300}
	return promauto.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
}

// ReportFailure counts a failed attempt at a task.
func ReportFailure(kind signals.TaskKind, fault signals.Fault) {
	taskFailures.WithLabelValues(string(kind), string(fault)).Inc()
}

// ZeroMetrics makes the series of these tenants exist. Prometheus sees no increase in one that
// begins at 1, so an alert would miss the first failure.
func ZeroMetrics(tenants []string) {
	for _, tenant := range tenants {
		awakeSeconds.WithLabelValues(tenant)
		asleepSeconds.WithLabelValues(tenant)
		commands.WithLabelValues(tenant)
		addedBytes.WithLabelValues(tenant)
		dozingSeconds.WithLabelValues(tenant)
		for _, end := range dozeEnds {
			dozes.WithLabelValues(tenant, end)
		}
		for _, outcome := range []SpareOutcome{TookSpare, NoSpare, UnfitSpare} {
			spareRequests.WithLabelValues(tenant, string(outcome))
		}
		for _, launch := range launches {
			starts.WithLabelValues(tenant, string(launch))
			startSeconds.WithLabelValues(string(launch))
		}
		for _, outcome := range outcomes {
			results.WithLabelValues(tenant, string(outcome))
		}
		for _, reason := range failureReasons {
			failures.WithLabelValues(tenant, reason)
		}
	}
	waitSeconds.WithLabelValues("true")
	waitSeconds.WithLabelValues("false")
	for _, kind := range signals.TaskKinds() {
		for _, fault := range []signals.Fault{signals.FaultOurs, signals.FaultUnavailable, signals.FaultRefused} {
			taskFailures.WithLabelValues(string(kind), string(fault))
		}
	}
}
