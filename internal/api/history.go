package api

import "github.com/lullwake/lullwake/pkg/events"

// OpHistory is the operation of [HistorySubject].
const OpHistory = "history"

// MaxHistory is the most that a [HistoryRequest] may ask for.
const MaxHistory = 200

// HistorySubject takes a HistoryRequest and answers with a Reply of events.History.
func HistorySubject(a events.Address) string {
	return Prefix + a.Tenant + "." + OpHistory + "." + a.Session
}

// HistoryRequest asks for a page of what a session has been sent.
type HistoryRequest struct {
	// Before is the Next of the page before.
	Before uint64 `json:"before,omitempty"`
	// After is the Latest of an earlier answer, and leaves out what had ended by then.
	After uint64 `json:"after,omitempty"`
	// Limit is how many that have ended to return, or zero for 50.
	Limit int `json:"limit,omitempty"`
}
