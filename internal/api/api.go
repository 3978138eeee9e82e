// Package api holds the requests that clients make on lullwake.api.<tenant>.> and their replies.
// They let a client read its tenant's sessions with no access to JetStream's own API.
package api

import (
	"context"
	"encoding/json"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/pkg/events"
)

// Prefix starts every request subject.
const Prefix = "lullwake.api."

// MaxPageBytes keeps a page well inside one NATS message.
const MaxPageBytes = 512 << 10

// The operations, each the token after the tenant in a request's subject.
const (
	OpStatus = "status"
	OpList   = "list"
	OpTotals = "totals"
	OpReplay = "replay"
)

// StatusSubject takes an empty request and answers with a Reply of events.Status.
func StatusSubject(a events.Address) string {
	return Prefix + a.Tenant + "." + OpStatus + "." + a.Session
}

// ListSubject takes a ListRequest and answers with a Reply of ListPage.
func ListSubject(tenant string) string { return Prefix + tenant + "." + OpList }

// TotalsSubject takes an empty request and answers with a Reply of Totals.
func TotalsSubject(tenant string) string { return Prefix + tenant + "." + OpTotals }

// ReplaySubject takes a ReplayRequest and answers with a Reply of ReplayPage.
func ReplaySubject(a events.Address) string {
	return Prefix + a.Tenant + "." + OpReplay + "." + a.Session
}

// Ping fails unless ingest answers. It asks for the status of a session that need not exist.
func Ping(ctx context.Context, conn *nats.Conn, about events.Address) error {
	msg, err := conn.RequestWithContext(ctx, StatusSubject(about), nil)
	if err != nil {
		return err
	}
	var reply Reply[events.Status]
	if err = json.Unmarshal(msg.Data, &reply); reply.Error != nil && reply.Error.Code != CodeNotFound {
		return reply.Error
	}
	return err
}

// Reply holds either a result or an error.
type Reply[T any] struct {
	Result *T     `json:"result,omitempty"`
	Error  *Error `json:"error,omitempty"`
}

// The codes of an Error. Only CodeUnavailable is worth another try.
const (
	CodeNotFound    = "not_found"
	CodeBadRequest  = "bad_request"
	CodeUnavailable = "unavailable"
	CodeNewerFormat = "newer_format"
)

// Error is why a request has no result.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// ReplayRequest asks for a session's stored events, oldest first.
type ReplayRequest struct {
	// After is the stream sequence to go on from: the Next of the page before, or zero.
	After uint64 `json:"after,omitempty"`
	// FromNow passes over all that is stored, so the page says where new events will start.
	FromNow bool `json:"fromNow,omitempty"`
	// Last, if set, passes over all but this many of the stored events. It is at most 1,000.
	Last int `json:"last,omitempty"`
	// Kind, if set, is the only kind of event to return.
	Kind events.Kind `json:"kind,omitempty"`
	// Work, if set, narrows the replay to the answers to one event.
	Work *Work `json:"work,omitempty"`
	// MustExist makes it [CodeNotFound] if no event of the session is, or is remembered as, that Work.
	MustExist bool `json:"mustExist,omitempty"`
	// Wait is how long to hold the request while there is nothing to return. It is capped.
	Wait events.Duration `json:"wait,omitempty"`
}

// FileSizesKey is the metadata of a tenant's object store that holds its [FileSizes] as JSON.
const FileSizesKey = "lullwake.maxFileSize"

// FileSizes has the size of the largest file for each of a tenant's profiles.
type FileSizes map[string]int64

// Work names an input event.
type Work struct {
	Source string `json:"source"`
	ID     string `json:"id"`
}

// ReplayPage is a run of stored events.
type ReplayPage struct {
	Events []StoredEvent `json:"events"`
	// Next is the After of the next request.
	Next uint64 `json:"next"`
	// More says that the page was cut short of the end of the stream.
	More bool `json:"more,omitempty"`
	// Settled is the result of the request's Work, if that has ended and the page is empty. It
	// comes from the ledger, which outlasts the output stream.
	Settled json.RawMessage `json:"settled,omitempty"`
}

// StoredEvent is a structured CloudEvent and its place in the output stream.
type StoredEvent struct {
	Sequence uint64          `json:"sequence"`
	Event    json.RawMessage `json:"event"`
}
