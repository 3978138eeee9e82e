package hold

// SpareOutcome is what came of a new session's look for a spare.
type SpareOutcome string

// The outcomes.
const (
	TookSpare  SpareOutcome = "taken"
	NoSpare    SpareOutcome = "none"
	UnfitSpare SpareOutcome = "unfit"
)

var spareRequests = counter("lullwake_spare_requests_total",
	"New sessions that looked for a spare: it was taken, there was none, or it proved unfit.", "tenant", "outcome")

// ReportSpare counts one.
func (h *Hold) ReportSpare(outcome SpareOutcome) {
	spareRequests.WithLabelValues(h.tenantLabel(), string(outcome)).Inc()
}
