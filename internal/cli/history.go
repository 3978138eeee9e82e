package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

func (a *app) historyCommand() *cobra.Command {
	var last int
	cmd := &cobra.Command{
		Use:   "history SESSION",
		Short: "List what a session has done, runs and has queued",
		Long: `List a session's commands, turns and file changes, oldest first, and then what runs and is queued.

It wakes nothing. For the output of one of them, use 'lullwake attach'.`,
		Args: cobra.MatchAll(takes(1, 1), func(*cobra.Command, []string) error {
			if last < 1 {
				return errors.New("--last must be at least 1")
			}
			return nil
		}),
		RunE: a.withSession(func(ctx context.Context, s session, _ []string) error {
			items, err := a.readHistory(ctx, s, last)
			if err != nil {
				return err
			}
			rows := []string{"TIME\tID\tFROM\tTYPE\tOUTCOME\tTEXT"}
			for _, item := range items {
				at := cmp.Or(item.QueuedAt, item.StartedAt, item.EndedAt, time.Now()).Local().Format(time.DateTime)
				outcome := summary(events.Result{Outcome: cmp.Or(item.Outcome, events.Outcome(item.Stage)), Reason: item.Reason, ExitCode: item.ExitCode})
				rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%.*s", at, printable(item.ID), printable(cmp.Or(item.Actor.Name, item.Source)),
					printable(strings.TrimPrefix(item.Type, events.TypePrefix)), outcome, maxCommandListed, printable(item.Text)))
			}
			return a.show(items, table(3, rows))
		}),
	}
	cmd.Flags().IntVar(&last, "last", 20, "how many that have ended to list")
	return cmd
}

func (a *app) readHistory(ctx context.Context, s session, last int) ([]events.HistoryItem, error) {
	ended, pending := []events.HistoryItem{}, []events.HistoryItem{}
	for query := (client.HistoryQuery{}); len(ended) < last; {
		query.Limit = min(last-len(ended), api.MaxHistory)
		page, err := s.History(ctx, query)
		if err != nil {
			return nil, err
		}
		if page.MorePending {
			a.notef("more is queued than is listed")
		}
		ended, pending = append(ended, page.Ended...), append(pending, page.Pending...)
		if query.Before = page.Next; page.Next == 0 {
			break
		}
	}
	slices.Reverse(ended)
	return append(ended, pending...), nil
}
