package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

func timeoutFlag(cmd *cobra.Command) *time.Duration {
	timeout := 10 * time.Second
	cmd.Flags().Var(service.Duration(&timeout, time.Millisecond), "timeout", "how long to wait for an answer")
	return &timeout
}

func (a *app) listCommand() *cobra.Command {
	var filter client.Filter
	var states []string
	cmd := &cobra.Command{
		Use:               "ls",
		Aliases:           []string{"list"},
		Short:             "List sessions, waking none",
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	timeout := timeoutFlag(cmd)
	cmd.Flags().StringSliceVar(&states, "state", nil, "list only sessions in these `states`")
	cmd.Flags().VarP(pairsFlag(&filter.Labels), "label", "l", "list only sessions with this label; may be repeated")
	known := slices.Sorted(slices.Values(events.States()))
	completeFlag(cmd, "state", known...)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		for _, state := range states {
			if !slices.Contains(known, events.State(state)) {
				return fmt.Errorf("--state %q is not one of %s", state, known)
			}
			filter.States = append(filter.States, events.State(state))
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		return a.list(ctx, filter)
	}
	return cmd
}

func (a *app) list(ctx context.Context, filter client.Filter) error {
	c, err := a.connect()
	if err != nil {
		return err
	}
	defer c.Close()
	sessions := []events.Status{}
	for status, err := range c.List(ctx, filter) {
		if err != nil {
			return err
		}
		sessions = append(sessions, status)
	}
	if a.format == formatJSON {
		return a.printJSON(sessions)
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "SESSION\t%s\tFOR\tCLOSES\tPROFILE\tLABELS\n", a.paint("STATE"))
	for _, s := range sessions {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n",
			printable(s.Session), a.paint(s.State), age(s.ChangedAt), cmp.Or(closingText(s), "-"), printable(s.Profile), labelList(s.Labels))
	}
	return table.Flush()
}

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status SESSION",
		Short: "Describe a session without waking it",
		Args:  takes(1, 1),
	}
	timeout := timeoutFlag(cmd)
	cmd.RunE = a.withSession(func(ctx context.Context, s session, _ []string) error {
		status, err := statusWithin(ctx, s, *timeout)
		if err != nil {
			return err
		}
		if a.format == formatJSON {
			return a.printJSON(status)
		}
		return a.printStatus(status)
	})
	return cmd
}

func statusWithin(ctx context.Context, s session, timeout time.Duration) (events.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return s.Status(ctx)
}

func (a *app) printStatus(s events.Status) error {
	var workspace string
	if s.Ephemeral {
		workspace = "ephemeral: it lasts as long as the pod, and the session closes when idle"
	}
	closes := closingText(s)
	if !s.ClosesAt.IsZero() {
		closes += ", at " + s.ClosesAt.Local().Format(time.RFC3339)
	}
	rows := [][2]string{
		{"Session", printable(s.Tenant + "/" + s.Session)},
		{"State", a.paint(s.State) + " for " + age(s.ChangedAt)},
		{"Reason", printable(s.Reason)},
		{"Message", printable(s.Message)},
		{"Waiting", waitText(s.WaitingFor)},
		{"Profile", printable(s.Profile)},
		{"Sandbox", printable(s.Sandbox)},
		{"Hostname", printable(s.Hostname)},
		{"Workspace", workspace},
		{"Launch", printable(string(s.Launch))},
		{"Epoch", fmt.Sprint(s.Epoch)},
		{"Opened", s.OpenedAt.Local().Format(time.RFC3339)},
		{"Awake", awakeText(s, time.Now())},
		{"Idle timeout", timerText(s.IdleTimeout)},
		{"Max lifetime", timerText(s.MaxLifetime)},
		{"Max asleep", timerText(s.MaxAsleep)},
		{"Closes", closes},
		{"Labels", labelList(s.Labels)},
	}
	for _, alarm := range s.Alarms {
		rows = append(rows, [2]string{"Alarm", alarmText(alarm)})
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		if row[1] != "" {
			fmt.Fprintf(table, "%s:\t%s\n", row[0], row[1])
		}
	}
	return table.Flush()
}

// awakeText is how much of its life a session has had a pod for.
func awakeText(s events.Status, now time.Time) string {
	if s.State == events.StateClosed || now.Before(s.ChangedAt) {
		now = s.ChangedAt
	}
	awake := time.Duration(s.Awake)
	if s.State.HasPod() {
		awake += now.Sub(s.ChangedAt)
	}
	return fmt.Sprintf("%s of %s", events.Duration(awake.Round(time.Second)), events.Duration(now.Sub(s.OpenedAt).Round(time.Second)))
}

// closingText says when a timer will delete the workspace, or is empty if none will.
func closingText(s events.Status) string {
	switch {
	case s.State == events.StateClosed:
	case !s.ClosesAt.IsZero():
		return "in " + roughly(time.Until(s.ClosesAt))
	case s.MaxAsleep > 0:
		return "after " + s.MaxAsleep.String() + " asleep"
	}
	return ""
}

// waitText holds all that cancel needs.
func waitText(wait *events.Wait) string {
	return printable(wait.Describe(func(w events.Work) string { return idText(w.Source, w.ID) }))
}

func idText(of, id string) string {
	if of == source {
		return "id " + id
	}
	return "id " + id + "  source " + of
}

// alarmText holds all that cancel needs.
func alarmText(alarm events.Alarm) string {
	text := alarm.At.Local().Format(time.RFC3339)
	if alarm.Name != "" {
		text += "  " + alarm.Name
	}
	return printable(text + "  " + idText(alarm.Source, alarm.ID))
}

func timerText(d events.Duration) string {
	if d == 0 {
		return "off"
	}
	return d.String()
}

func labelList(labels map[string]string) string {
	pairs := make([]string, 0, len(labels))
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, name+"="+labels[name])
	}
	return printable(strings.Join(pairs, ","))
}

func age(since time.Time) string { return roughly(time.Since(since)) }

func roughly(d time.Duration) string {
	switch d = max(d, 0); {
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/(24*time.Hour))
	}
}
