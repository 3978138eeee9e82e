package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"golang.org/x/sync/semaphore"

	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/vault"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/services/worker/internal/reaper"
)

// A result has to fit in the record. It lists at most maxKept things, in a part of the largest message.
const maxKept, keptPart = 100, 8

// listable returns how many of the things kept fit in a result.
func listable(kept []events.Kept, room int) int {
	for i, k := range kept {
		data, _ := events.Marshal(k) // text always encodes
		if room -= len(data); room < 0 || i == maxKept {
			return i
		}
	}
	return len(kept)
}

// purge erases a closed session's content. It returns no result if it has had the workflow replaced.
func (w *worker) purge(ctx context.Context, h *hold.Hold) (*events.Result, error) {
	if replaced, err := w.leaveRun(ctx, h); replaced || err != nil {
		return nil, err
	}
	// Texts that are still on their way to the audit record would outlive the purge.
	if err := h.FinishAudit(ctx); err != nil {
		return nil, err
	}
	shared, err := w.store.Purge(ctx, h.Address)
	if err != nil {
		return nil, err
	}
	result := &events.Result{Outcome: events.OutcomeOK, Kept: []events.Kept{
		{What: events.KeptIDs, Why: fmt.Sprintf("its name, and each event's source, id, digest and outcome, so that a late duplicate runs nothing; they go %d days after the purge", record.Remembered/(24*time.Hour))},
		{What: events.KeptUsage, Why: "its name, labels and figures, for as long as usage is kept"},
		{What: events.KeptAudit, Why: "who asked for which action, and how it ended, without the text; for as long as the audit record is kept"},
	}}
	for _, name := range shared {
		result.Kept = append(result.Kept, events.Kept{What: events.KeptObject, Name: record.Clip(name), Why: "another session has used it too"})
	}
	// Whatever else is out of order, the rest is erased, and the caller hears of it.
	snapshots, hadSnapshots, snapshotsErr := w.purgeSnapshots(ctx, h.Address)
	history, historyErr := w.purgeHistory(ctx, h)
	for _, kept := range [][]events.Kept{w.sandboxLeft(ctx, h), history, snapshots} {
		result.Kept = append(result.Kept, kept...)
	}
	if fit := listable(result.Kept, int(w.NATS.MaxPayload()/keptPart)); fit < len(result.Kept) {
		result.Kept, result.Message = result.Kept[:fit], fmt.Sprintf("%d more things are kept than are listed", len(result.Kept)-fit)
	}
	switch err := errors.Join(snapshotsErr, historyErr); {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		result.Outcome, result.Reason, result.Message = events.OutcomeFailed, events.ReasonPurging, record.Clip("purge it again: "+err.Error())
	case h.Incarnation == 0 && !hadSnapshots:
		result.Reason, result.Message = events.ReasonNotFound, "no session of that name is remembered; whatever was left under it is erased"
	}
	return result, nil
}

func (w *worker) purgeSnapshots(ctx context.Context, address events.Address) (kept []events.Kept, found bool, err error) {
	if w.vault == nil {
		ids, err := vault.NewCatalog(w.store.Snapshots()).IDs(ctx, address)
		if len(ids) > 0 {
			err = errors.New("it has snapshots, and the worker has no --snapshot-url")
		}
		return nil, false, err
	}
	// Each goes through all of the tenant's snapshots, and two at once only get in each other's way.
	stored, _ := w.purgeTurns.LoadOrStore(address.Tenant, semaphore.NewWeighted(1))
	turn := stored.(*semaphore.Weighted)
	if err := turn.Acquire(ctx, 1); err != nil {
		return nil, false, err
	}
	defer turn.Release(1)
	return w.vault.Purge(ctx, address, func(ctx context.Context, pinner events.Address, pin vault.Pin) (bool, error) {
		if pinner == address {
			return true, nil
		}
		return reaper.Unpinned(ctx, w.store, pinner, pin, time.Now())
	})
}

// sandboxLeft reports one that the cluster has refused to delete.
func (w *worker) sandboxLeft(ctx context.Context, h *hold.Hold) []events.Kept {
	if h.Incarnation == 0 {
		return nil
	}
	switch status, err := w.Provider.Get(ctx, h.Ref(h.Address)); {
	case err != nil:
		return []events.Kept{{What: events.KeptSandbox, Why: record.Clip("the cluster does not say whether it is gone: " + err.Error())}}
	case status.Phase != sandbox.PhaseAbsent:
		return []events.Kept{{What: events.KeptSandbox, Name: status.Name, Why: "the cluster has not deleted it; the reaper tries again"}}
	}
	return nil
}

// leaveRun has the workflow start afresh, once for each purge. Its history has no command or file,
// but an explanation from the cluster or the runner can quote one.
func (w *worker) leaveRun(ctx context.Context, h *hold.Hold) (replaced bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	own := activity.GetInfo(ctx).WorkflowExecution
	described, err := w.Temporal.DescribeWorkflow(ctx, own.ID, own.RunID)
	if err != nil {
		return false, fmt.Errorf("look up the workflow: %w", err)
	}
	first := described.RawResponse.GetWorkflowExecutionInfo().GetFirstRunId()
	if len(h.Spoilt) > 0 && h.Spoilt[0] != first {
		return false, nil
	}
	h.Spoilt = []string{first, own.RunID}
	h.Save()
	if err := h.Flush(ctx); err != nil {
		return false, err
	}
	return true, ring.Replace(ctx, w.Temporal, w.TaskQueue, h.Address)
}

// purgeHistory has Temporal delete every earlier run of the session's workflow, which it does in the background.
func (w *worker) purgeHistory(ctx context.Context, h *hold.Hold) ([]events.Kept, error) {
	info := activity.GetInfo(ctx)
	id := info.WorkflowExecution.ID
	// The list may lag behind the latest run.
	runs := map[string]bool{}
	for _, run := range h.Spoilt {
		runs[run] = true
	}
	err := w.eachWorkflow(ctx, fmt.Sprintf("WorkflowId = '%s'", id), func(_, run string) error {
		runs[run] = true
		return nil
	})
	delete(runs, info.WorkflowExecution.RunID)
	for run := range runs {
		call, cancel := context.WithTimeout(ctx, temporalTimeout)
		_, failed := w.Temporal.WorkflowService().DeleteWorkflowExecution(call, &workflowservice.DeleteWorkflowExecutionRequest{
			Namespace: info.Namespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: id, RunId: run},
		})
		if cancel(); failed != nil && !isNotFound(failed) {
			err = failed
			break
		}
	}
	if _, denied := errors.AsType[*serviceerror.PermissionDenied](err); denied {
		return []events.Kept{{What: events.KeptHistory, Why: "the worker may not delete workflows, so their histories stay for the Temporal namespace's retention"}}, nil
	} else if err != nil {
		return nil, fmt.Errorf("delete the workflow's histories: %w", err)
	}
	return nil, nil
}
