package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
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
	cmd.Flags().StringVar(&filter.Profile, "profile", "", "list only sessions with this `profile`")
	cmd.Flags().StringVar(&filter.Prefix, "prefix", "", "list only sessions whose name starts with this `text`")
	cmd.Flags().StringVar(&filter.Search, "search", "", "list only sessions with this `text` in their name, profile or labels")
	cmd.Flags().Var(dayFlag(&filter.OpenedAfter), "opened-after", "list only sessions that were opened after this; a date is in UTC")
	cmd.Flags().StringVar((*string)(&filter.Order), "order", string(client.ByName), "`order` of the list: name, or oldest or newest by when they were opened")
	cmd.Flags().Var(service.Number(&filter.PageSize, 1, math.MaxInt32), "limit", "list at most this many")
	cmd.Flags().Lookup("limit").DefValue = ""
	completeFlag(cmd, "order", client.ByName, client.OldestFirst, client.NewestFirst)
	known := slices.Sorted(slices.Values(events.States()))
	completeFlag(cmd, "state", known...)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		for _, state := range states {
			if !slices.Contains(known, events.State(state)) {
				return fmt.Errorf("--state %q is not one of %s", state, known)
			}
			filter.States = append(filter.States, events.State(state))
		}
		if err := filter.Check(); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		return a.list(ctx, filter)
	}
	return cmd
}

func (a *app) list(ctx context.Context, filter client.Filter) error {
	c, err := a.connect(a.tenantName())
	if err != nil {
		return err
	}
	defer c.Close()
	sessions, rows := []events.Status{}, []string{"SESSION\t" + a.paint("STATE") + "\tFOR\tCLOSES\tPROFILE\tLABELS"}
	for s, err := range c.List(ctx, filter) {
		if err != nil {
			return err
		}
		sessions = append(sessions, s)
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%s",
			printable(s.Session), a.paint(s.State), age(s.ChangedAt), cmp.Or(closingText(s), "-"), printable(s.Profile), labelList(s.Labels)))
		if len(sessions) == filter.PageSize {
			break
		}
	}
	return a.show(sessions, table(3, rows))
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
	state := a.paint(s.State) + " for " + age(s.ChangedAt)
	if !s.SuspendsAt.IsZero() {
		state += ", and suspends in " + roughly(time.Until(s.SuspendsAt))
	}
	if s.Paused {
		state += ", paused"
	}
	var deadline string
	if d := s.Deadline; d != nil && d.At.IsZero() {
		deadline = printable(d.Then) + ", " + d.After.String() + " after a resume"
	} else if d != nil {
		deadline = printable(d.Then) + " in " + roughly(time.Until(d.At))
	}
	rows := []string{
		"Session:\t" + printable(s.Tenant+"/"+s.Session),
		"State:\t" + state,
		"Reason:\t" + printable(s.Reason),
		"Message:\t" + printable(s.Message),
		"Waiting:\t" + waitText(s.WaitingFor),
		"Moving:\t" + printable(s.Moving),
		"Transfer:\t" + transferText(s.Transfer),
		"Profile:\t" + printable(s.Profile),
		"Sandbox:\t" + printable(s.Sandbox),
		"Hostname:\t" + printable(s.Hostname),
		"Workspace:\t" + workspace,
		"CPU:\t" + printable(string(s.Resources.CPU)),
		"Memory:\t" + printable(s.Resources.Memory),
		"Launch:\t" + printable(string(s.Launch)),
		"Epoch:\t" + fmt.Sprint(s.Epoch),
		"Opened:\t" + s.OpenedAt.Local().Format(time.RFC3339),
		"Awake:\t" + awakeText(s, time.Now()),
		"Idle timeout:\t" + timerText(s.IdleTimeout),
		"Doze for:\t" + timerText(s.DozeFor),
		"Max lifetime:\t" + timerText(s.MaxLifetime),
		"Max asleep:\t" + timerText(s.MaxAsleep),
		"Deadline:\t" + deadline,
		"Closes:\t" + closes,
		"Labels:\t" + labelList(s.Labels),
		"Annotations:\t" + labelList(s.Annotations),
	}
	for _, alarm := range s.Alarms {
		rows = append(rows, "Alarm:\t"+alarmText(alarm))
	}
	return a.show(s, fields(rows...))
}

// fields lines up names and values, and leaves out those with no value.
func fields(rows ...string) string {
	return table(2, slices.DeleteFunc(rows, func(row string) bool { return strings.HasSuffix(row, "\t") }))
}

// awakeText is how much of its life a session has been awake for, and has dozed.
func awakeText(s events.Status, now time.Time) string {
	if s.State == events.StateClosed || now.Before(s.ChangedAt) {
		now = s.ChangedAt
	}
	awake, dozed := time.Duration(s.Awake), time.Duration(s.Dozed)
	if s.State == events.StateDozing {
		dozed += now.Sub(s.ChangedAt)
	} else if s.State.HasPod() {
		awake += now.Sub(s.ChangedAt)
	}
	text := fmt.Sprintf("%s of %s", events.Duration(awake.Round(time.Second)), events.Duration(now.Sub(s.OpenedAt).Round(time.Second)))
	if dozed > 0 {
		text += fmt.Sprintf(", and dozing %s", events.Duration(dozed.Round(time.Second)))
	}
	return text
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
	return printable(alarm.At.Local().Format(time.RFC3339) + unlessEmpty("  %s", alarm.Name) + "  " + idText(alarm.Source, alarm.ID))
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
