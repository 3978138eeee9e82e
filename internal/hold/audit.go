package hold

import (
	"context"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
)

// copying is the way of the stored record's notes to the audit record. Nothing waits for it but
// the next write of the record, which drops them.
type copying struct {
	notes []record.Note
	// done is nil unless a copy has been begun.
	done chan error
}

func (h *Hold) beginCopy(ctx context.Context, notes []record.Note) {
	if h.copying = (copying{notes: notes}); len(notes) > 0 {
		done := make(chan error, 1)
		h.copying.done = done
		go func() { done <- h.copyNotes(ctx, notes) }()
	}
}

func (h *Hold) awaitCopy(ctx context.Context) (err error) {
	if c := h.copying; len(c.notes) > 0 && (c.done == nil || <-c.done != nil) {
		err = h.copyNotes(ctx, c.notes)
	}
	if h.copying.done = nil; err == nil {
		h.copying.notes = nil
	}
	return err
}

func (h *Hold) copyNotes(ctx context.Context, notes []record.Note) error {
	if !h.Catalog.HasTenant(h.Address.Tenant) && !h.Store.HasAudit(ctx, h.Address.Tenant) {
		// A producer can name any tenant, and must not get a stream for each.
		return nil
	}
	err := h.Store.AuditNotes(ctx, h.Address.Tenant, notes)
	if store.NoAuditRoom(err) {
		// No session could even be closed until the operator had made room.
		for _, note := range notes {
			store.LogUnaudited(ctx, err, note.AuditEntry)
		}
		return nil
	}
	return err
}

// FinishAudit leaves no note in the stored record that is not in the audit record, nor any that is.
func (h *Hold) FinishAudit(ctx context.Context) error {
	if len(h.copying.notes) == 0 {
		return nil
	}
	if h.saved.Revision == 0 {
		// This task has not written the record, and leaves that to the next.
		return h.awaitCopy(ctx)
	}
	return h.save(ctx, record.Save{Record: h.saved})
}
