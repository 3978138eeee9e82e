package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/store/budget"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

func (a *app) rollbackCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rollback SESSION SNAPSHOT",
		Short: "Roll a session's workspace back to a snapshot, which ends its processes",
		Long: `Roll a session's workspace back to a snapshot, whole or not at all, once its work is done.
Its processes end, and what has changed since is gone.

` + aboutSnapshotRefs + ` The session's own names go first.`,
		Args: takes(2, 2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 1 {
				return a.snapshotRefs(cmd.Context(), args[0], prefix), cobra.ShellCompDirectiveNoFileComp
			}
			return a.completeSession(cmd, args, prefix)
		},
		RunE: a.withSession(func(ctx context.Context, s session, args []string) error {
			return a.transfer(ctx, s, &events.SnapshotRestore{Snapshot: args[0]}, func(restored events.Result) string {
				return s.name + " is rolled back to " + printable(restored.Snapshot)
			})
		}),
	}
}

func (a *app) forkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fork SESSION NEW...",
		Short: "Start new sessions, each with a copy of a session's files and env",
		Long: `Start new sessions, each with a copy of a session's files and env. Processes are not copied.

It takes one snapshot for all, once the session's work is done, and deletes it again. The flags are
for the new sessions, which by default have the same profile.`,
		Example: `  lullwake fork demo try-1 try-2 try-3`,
		Args:    takes(2, -1),
	}
	request := openFlags(cmd)
	cmd.RunE = a.withSession(func(ctx context.Context, s session, names []string) error {
		if err := s.mustExist(ctx); err != nil {
			return err
		}
		defer a.explainWaiting(ctx, s)()
		stop := a.showTransfers(ctx, s, names...)
		results, failures := s.Fork(ctx, *request, names...)
		stop()
		for i, result := range results {
			if result.Outcome == "" {
				continue
			}
			if err := result.Err(); err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", names[i], err))
			}
			if result.Err() == nil || a.format == formatJSON {
				cause := events.CauseOf(result.Event)
				failures = errors.Join(failures, a.show(report{names[i], cause.Source, cause.ID, &result.Result}, names[i]+" is open"))
			}
		}
		return failures
	})
	return cmd
}

// transfer takes or restores a snapshot. A signal cancels that, and the result says whether in time.
func (a *app) transfer(ctx context.Context, s session, request events.Request, done func(events.Result) string) error {
	e, err := events.New(source, uuid.NewString(), request)
	if err != nil {
		return err
	}
	if err := s.mustExist(ctx); err != nil {
		return err
	}
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(interrupts)
	ctx = context.WithoutCancel(ctx)
	defer a.explainWaiting(ctx, s)()
	stop := a.showTransfers(ctx, s)
	defer stop()
	work, err := a.start(ctx, s, e, interrupts)
	if err != nil {
		return err
	}
	result, err := a.supervise(ctx, s, work, client.Output{}, interrupts, func() {})
	if stop(); err != nil {
		return err
	}
	if result.Err() == nil || a.format == formatJSON {
		err = a.show(s.report(work, &result.Result), done(result.Result))
	}
	return cmp.Or(err, result.Err())
}

// showTransfers shows how far a session and its forks are with their snapshots.
func (a *app) showTransfers(ctx context.Context, s session, forks ...string) (stop func()) {
	return a.showTransfer(ctx, func(ctx context.Context) *events.Transfer { return firstTransfer(ctx, s, forks) })
}

// showTransfer draws a bar on a terminal, and elsewhere prints a line now and then.
func (a *app) showTransfer(ctx context.Context, current func(context.Context) *events.Transfer) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var showing sync.WaitGroup
	showing.Go(func() {
		bar, period := isFancyTerminal(a.stderr), patience
		if bar {
			period = time.Second
		}
		drawn := false
		for await.Sleep(ctx, period) {
			switch text := transferText(current(ctx)); {
			case text == "":
			case bar:
				drawn = true
				fmt.Fprint(a.stderr, clearLine+text)
			default:
				a.notef("%s", text)
			}
		}
		if drawn {
			fmt.Fprint(a.stderr, clearLine)
		}
	})
	return func() { cancel(); showing.Wait() }
}

func firstTransfer(ctx context.Context, s session, forks []string) *events.Transfer {
	for _, name := range append([]string{s.name}, forks...) {
		if status, _ := s.client.Session(name).Status(ctx); status.Transfer != nil {
			return status.Transfer
		}
	}
	return nil
}

func transferText(t *events.Transfer) string {
	switch {
	case t == nil:
		return ""
	case !t.Restoring:
		return "taking a snapshot: " + budget.FormatSize(t.Bytes)
	}
	return "restoring a snapshot: " + shareText(t.Bytes, max(t.Total, 1))
}
