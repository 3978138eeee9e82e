package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/pkg/events"
)

func (a *app) purgeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "purge SESSION",
		Short: "Close a session by force, erase its content, and say what had to be kept",
		Long: `Close a session by force, and erase its content: its workspace, commands, output, variables,
large files, dead letters, links and snapshots, and those of every earlier session of that name.
It cannot be undone. It is finished even if you stop waiting, and can be repeated.`,
		Args: takes(1, 1),
		RunE: a.withSession(func(ctx context.Context, s session, _ []string) error {
			defer a.explainWaits(ctx, s, true)()
			work, err := s.Start(ctx, &events.SessionPurge{})
			if err != nil {
				return err
			}
			result, err := work.Wait(ctx)
			if ctx.Err() != nil {
				a.notef("not waiting any longer; the request still stands")
			}
			if err != nil || result.Err() != nil && a.format != formatJSON {
				return cmp.Or(err, result.Err())
			}
			lines := []string{s.name + " is purged" + unlessEmpty(": %s", printable(result.Message)) + ". Kept:"}
			for _, kept := range result.Kept {
				lines = append(lines, printable("  "+kept.What+unlessEmpty(" %s", kept.Name)+": "+kept.Why))
			}
			return cmp.Or(a.show(s.report(work, &result.Result), strings.Join(lines, "\n")), result.Err())
		}),
	}
}
