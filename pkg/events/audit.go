package events

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Via is the way by which a request came.
type Via string

// The ways. Only Lullwake's own services can vouch for one, so all else has come [ViaNATS].
const (
	ViaNATS    Via = "nats"
	ViaHTTP    Via = "http"
	ViaMCP     Via = "mcp"
	ViaWebhook Via = "webhook"
	ViaE2B     Via = "e2b"
	// ViaLink is a browser that has followed a link to a port.
	ViaLink Via = "link"
	// ViaSandbox is the session's own agent, and ViaAlarm an alarm that has come due.
	ViaSandbox Via = "sandbox"
	ViaAlarm   Via = "alarm"
	// ViaTunnel is traffic on an open port or terminal, which wakes a dozer.
	ViaTunnel Via = "tunnel"
)

// Vias returns all of them.
func Vias() []Via {
	return []Via{ViaNATS, ViaHTTP, ViaMCP, ViaWebhook, ViaE2B, ViaLink, ViaSandbox, ViaAlarm, ViaTunnel}
}

// ClientHeader is that of a NATS message or an HTTP request which becomes [Actor.Claimed].
const ClientHeader = "Lullwake-Client"

// Actor is who asked. All but Claimed is verified.
type Actor struct {
	Via Via `json:"via"`
	// Name is token:NAME, jwt:ISSUER/SUBJECT or hook:NAME. What is made from a token has that token's.
	// NATS does not say which of a tenant's users has published, so [ViaNATS] has none.
	Name string `json:"name,omitempty"`
	// Credential is the ID of the entry that made the narrowed token or the link, if one was used.
	Credential string `json:"credential,omitempty"`
	// Address is the one from which the gateway was called.
	Address string `json:"address,omitempty"`
	// Claimed is what the caller has said of itself, which nothing checks.
	Claimed string `json:"claimed,omitempty"`
}

// The actions that are no event's.
const (
	ActionTerminal       = "terminal"
	ActionPort           = "port"
	ActionTokenCreate    = "token.create"
	ActionLinkCreate     = "link.create"
	ActionLinkRevoke     = "link.revoke"
	ActionSnapshotDelete = "snapshot.delete"
	// ActionRequest is an HTTP request that the gateway has refused.
	ActionRequest = "request"
	// ActionEvent is an event of a type that is not Lullwake's.
	ActionEvent = "event"
)

// OutcomeRunning is only in the audit record, for what has not ended.
const OutcomeRunning Outcome = "running"

// AuditFlood is the reason of the entry that stands for the rest of a caller's refusals in one hour.
const AuditFlood = "too_many_refusals"

// AuditEntry is one request. If that lasts, it is first [OutcomeRunning], and is replaced when it ends.
type AuditEntry struct {
	// Cursor is its place in the record, for [AuditFilter.After].
	Cursor string `json:"cursor,omitempty"`
	// Time is when it was asked for.
	Time    time.Time `json:"time"`
	EndedAt time.Time `json:"endedAt,omitzero"`
	Session string    `json:"session,omitempty"`
	// Action is an event's type without [TypePrefix], or one of the constants.
	Action string `json:"action"`
	Actor  Actor  `json:"actor"`
	// Source and ID are an event's, as its sender chose them. Other actions have the ID of what they are about.
	Source string `json:"source,omitempty"`
	ID     string `json:"id,omitempty"`
	// Text is the start of a command or of code, a path or a name. A purge erases it.
	Text string `json:"text,omitempty"`
	Port int    `json:"port,omitempty"`

	Outcome  Outcome `json:"outcome"`
	Reason   string  `json:"reason,omitempty"`
	ExitCode *int    `json:"exitCode,omitempty"`
}

// ActionOf returns the action of an event. No type can pass for an action that is no event's.
func ActionOf(eventType string) string {
	if _, known := typeTable[eventType]; known {
		return shortType(eventType)
	}
	return ActionEvent
}

// AuditFilter picks entries of the audit record. The zero value picks all, newest first.
type AuditFilter struct {
	Session string `json:"session,omitempty"`
	// Action also picks the actions under it, as file does file.read.
	Action string `json:"action,omitempty"`
	// Actor is an [Actor.Name].
	Actor   string  `json:"actor,omitempty"`
	Via     Via     `json:"via,omitempty"`
	Outcome Outcome `json:"outcome,omitempty"`
	ID      string  `json:"id,omitempty"`
	// Since and Until bound [AuditEntry.Time]. Until itself is left out.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// OldestFirst is for whoever copies the record, and goes on later from the last cursor.
	OldestFirst bool `json:"oldestFirst,omitempty"`
	// After is the cursor of an entry, behind which to start.
	After string `json:"after,omitempty"`
}

// Matches reports whether an entry is among those picked, wherever it is.
func (f AuditFilter) Matches(e AuditEntry) bool {
	return allows(f.Session, e.Session) && allows(f.Actor, e.Actor.Name) && allows(f.Via, e.Actor.Via) &&
		allows(f.Outcome, e.Outcome) && allows(f.ID, e.ID) && isUnder(e.Action, f.Action) &&
		!e.Time.Before(f.Since) && (f.Until.IsZero() || e.Time.Before(f.Until))
}

func allows[T ~string](wanted, value T) bool { return wanted == "" || wanted == value }

func isUnder(action, wanted string) bool {
	return allows(wanted, action) || strings.HasPrefix(action, wanted+".")
}

// Check refuses a filter that is mistyped, which would otherwise seem to prove that nothing has happened.
func (f AuditFilter) Check() error {
	actions := []string{ActionTerminal, ActionPort, ActionTokenCreate, ActionLinkCreate, ActionLinkRevoke, ActionSnapshotDelete, ActionRequest, ActionEvent}
	for _, eventType := range Types() {
		actions = append(actions, shortType(eventType))
	}
	outcomes := []Outcome{OutcomeOK, OutcomeFailed, OutcomeTimeout, OutcomeCancelled, OutcomeLost, OutcomeRejected, OutcomeRunning}
	kind, _, _ := strings.Cut(f.Actor, ":")
	_, err := ParseAuditCursor(f.After)
	switch {
	case !slices.ContainsFunc(actions, func(action string) bool { return isUnder(action, f.Action) }):
		return fmt.Errorf("unknown action %s: the nearest is %q", quote(f.Action), nearest(shortType(f.Action), actions))
	case f.Via != "" && !slices.Contains(Vias(), f.Via):
		return fmt.Errorf("via must be one of %v, not %s", Vias(), quote(string(f.Via)))
	case f.Outcome != "" && !slices.Contains(outcomes, f.Outcome):
		return fmt.Errorf("the outcome must be one of %v, not %s", outcomes, quote(string(f.Outcome)))
	case f.Actor != "" && (kind == f.Actor || !slices.Contains([]string{"token", "jwt", "hook"}, kind)):
		return fmt.Errorf("the actor must be token:NAME, jwt:ISSUER/SUBJECT or hook:NAME, not %s", quote(f.Actor))
	case !f.Until.IsZero() && !f.Since.Before(f.Until):
		return fmt.Errorf("since, %s, must be before until", f.Since.Format(time.RFC3339))
	case f.Session != "":
		return cmp.Or(checkName("session", f.Session), err)
	}
	return err
}

// AuditCursor is an entry's place: a message of the tenant's stream, and an index in that.
type AuditCursor struct {
	Sequence uint64
	Index    int
}

func (c AuditCursor) String() string { return fmt.Sprintf("%d-%d", c.Sequence, c.Index) }

// ParseAuditCursor gives the zero value for no text.
func ParseAuditCursor(text string) (c AuditCursor, err error) {
	if _, err := fmt.Sscanf(text, "%d-%d", &c.Sequence, &c.Index); text != "" && (err != nil || c.Sequence == 0 || c.Index < 0 || c.String() != text) {
		return c, fmt.Errorf("after must be the cursor of an entry, not %s", quote(text))
	}
	return c, nil
}
