package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/pkg/events"
)

func (a *app) watchCommand() *cobra.Command {
	var request events.FileWatch
	cmd := &cobra.Command{
		Use:   "watch SESSION [PATH]",
		Short: "Print each change to a file or folder in a session",
		Long: `Print each change to a file or folder in a session, until Ctrl-C or until the session suspends.

The first line is "ready". A line "missed" says that changes were lost there.`,
		Example: `  lullwake watch demo src --recursive`,
		Args:    takes(1, 2),
		RunE: a.withSession(func(ctx context.Context, s session, args []string) error {
			if len(args) > 0 {
				request.Path = filename.FromUser(args[0])
			}
			defer surviveBrokenPipe()() // Or the watch would not be cancelled.
			for change, err := range s.Watch(ctx, request) {
				if err == nil {
					err = a.show(change, changeLine(change))
				}
				if err != nil {
					return err
				}
			}
			return nil
		}),
	}
	cmd.Flags().BoolVarP(&request.Recursive, "recursive", "r", false, "watch the folders inside too")
	cmd.Flags().BoolVar(&request.KeepAwake, "keep-awake", false, "keep the session from sleeping meanwhile")
	noQueueFlag(cmd, &request.Queue)
	return cmd
}

func changeLine(change events.FileChange) string {
	return printable(string(change.Kind) + unlessEmpty(" %s", change.Path))
}
