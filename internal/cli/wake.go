package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/pkg/events"
)

func (a *app) wakeCommand() *cobra.Command {
	var request events.SessionWake
	var prompt string
	cmd := &cobra.Command{
		Use:   "wake SESSION",
		Short: "Wake a session and restart its idle timer, now or by an alarm",
		Long: `Wake a session and restart its idle timer.

With --after or --at it sets an alarm instead, and prints the id that 'lullwake cancel' takes.
'lullwake status' lists the alarms.`,
		Example: `  lullwake wake demo --after 14h --name morning --prompt 'look at the build again'`,
		Args:    takes(1, 1),
	}
	flags := cmd.Flags()
	flags.Var(durationFlag(&request.After), "after", "set an alarm this far ahead")
	flags.Var(timeFlag(&request.At), "at", "set an alarm for this time: RFC 3339, or 'YYYY-MM-DD HH:MM' in local time")
	flags.StringVar(&request.Name, "name", "", "`name` of the alarm, which replaces any other of that name")
	flags.StringVar(&prompt, "prompt", "", "`text` to give the agent on waking")
	cmd.MarkFlagsMutuallyExclusive("after", "at")
	cmd.RunE = a.withSession(func(ctx context.Context, s session, _ []string) error {
		if flags.Changed("prompt") {
			data, err := promptData([]byte(prompt), false)
			if err != nil {
				return err
			}
			request.Event = json.RawMessage(fmt.Sprintf(`{"type":%q,"data":%s}`, events.TypePrompt, data))
		}
		if !request.At.IsZero() && time.Until(request.At) < 0 {
			a.notef("%s has passed, so the alarm goes off now", request.At.Local().Format(time.RFC3339))
		}
		return a.request(ctx, s, &request, s.name+" is awake")
	})
	return cmd
}
