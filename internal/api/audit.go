package api

import "github.com/lullwake/lullwake/pkg/events"

// OpAudit takes an AuditRequest and answers with a Reply of AuditPage.
const OpAudit = "audit"

// MaxAuditPage is the most entries in a page.
const MaxAuditPage = 1000

// AuditSubject is that of [OpAudit].
func AuditSubject(tenant string) string { return Prefix + tenant + "." + OpAudit }

// AuditRequest asks for a page of a tenant's audit record.
type AuditRequest struct {
	events.AuditFilter
	Limit int `json:"limit,omitempty"`
}

// AuditPage is one page of entries. It may be short, or empty, and still have a Next.
type AuditPage struct {
	Entries []events.AuditEntry `json:"entries"`
	// Next is empty on the last page.
	Next string `json:"next,omitempty"`
}
