package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/rs/zerolog"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/services/worker/internal/reaper"
)

const temporalTimeout = 10 * time.Second

// ReapOptions shape a pass that is made by hand. A zero Now is the present.
type ReapOptions = reaper.Options

// Reap makes one pass of the reaper, and prints a line for each thing that it does. It returns an
// error if it had to skip something.
func Reap(ctx context.Context, config Config, options ReapOptions, out io.Writer) error {
	streams, err := store.Open(ctx, config.NATS)
	if err != nil {
		return err
	}
	w := &worker{Config: config, store: streams, vault: newVault(config, streams)}
	summary, err := w.reap(ctx, options, func(f reaper.Finding) {
		fmt.Fprintln(out, sentence(f, options.DryRun))
	})
	fmt.Fprintf(out, "Sessions checked: %d.\n", summary.Sessions)
	if summary.Findings[reaper.Leave] > 0 {
		fmt.Fprintln(out, "The sandboxes that were left may hold wanted files. --delete-unaccounted deletes them.")
	}
	return err
}

func (w *worker) reap(ctx context.Context, options ReapOptions, report func(reaper.Finding)) (reaper.Summary, error) {
	options.Now = cmp.Or(options.Now, time.Now())
	return reaper.Run(ctx, reaper.Config{
		Store: w.store, Vault: w.vault, Provider: w.Provider, Workflows: w, Namespaces: w.Catalog.Namespaces(), Report: report, Options: options,
	})
}

func sentence(f reaper.Finding, dryRun bool) string {
	text := fmt.Sprintf("%s %s: %s", f.Action, f.What, strings.ReplaceAll(f.Why, "\n", "; "))
	if dryRun {
		return "would " + text
	}
	return text
}

// reapOnSchedule is the activity that makes a pass.
func (w *worker) reapOnSchedule(ctx context.Context) (reaper.Summary, error) {
	ctx, finish := w.whileWanted(w.logger.WithContext(ctx))
	defer finish()

	dryRun := w.Tuning.ReapDryRun
	return w.reap(ctx, ReapOptions{DryRun: dryRun}, func(f reaper.Finding) {
		level := zerolog.InfoLevel
		switch f.Action {
		case reaper.Skip, reaper.Leave, reaper.Keep:
			level = zerolog.WarnLevel
		case reaper.Trim:
			level = zerolog.DebugLevel
		}
		w.logger.WithLevel(level).Str("task", reapActivity).Str("action", string(f.Action)).Msg(sentence(f, dryRun))
	})
}

// The methods below are the reaper's view of Temporal.

func (w *worker) Listed(ctx context.Context) (map[events.Address]bool, error) {
	listed := map[events.Address]bool{}
	return listed, w.eachWorkflow(ctx, "ExecutionStatus = 'Running'", func(id, _ string) error {
		if address, ok := ring.AddressOf(id); ok {
			listed[address] = true
		}
		return nil
	})
}

// eachWorkflow visits the runs of sessions' workflows that Temporal lists for a query.
func (w *worker) eachWorkflow(ctx context.Context, query string, visit func(id, run string) error) error {
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf("WorkflowType = '%s' AND %s", ring.WorkflowType, query), PageSize: 1000}
	for {
		call, cancel := context.WithTimeout(ctx, temporalTimeout)
		page, err := w.Temporal.ListWorkflow(call, request)
		cancel()
		for _, found := range page.GetExecutions() {
			if err := visit(found.GetExecution().GetWorkflowId(), found.GetExecution().GetRunId()); err != nil {
				return err
			}
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 {
			return err
		}
	}
}

func (w *worker) Running(ctx context.Context, address events.Address) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	found, err := w.Temporal.DescribeWorkflow(ctx, ring.WorkflowID(address), "")
	if isNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("look up the workflow: %w", err)
	}
	return found.Status == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING, nil
}

func (w *worker) Rouse(ctx context.Context, address events.Address) error {
	ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	return ring.Rouse(ctx, w.Temporal, w.TaskQueue, address)
}

func (w *worker) Observe(ctx context.Context, status sandbox.Status) error {
	return ring.Observe(ctx, w.Temporal, status)
}

func isNotFound(err error) bool {
	_, is := errors.AsType[*serviceerror.NotFound](err)
	return is
}
