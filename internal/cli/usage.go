package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/internal/sheet"
	"github.com/lullwake/lullwake/internal/store/budget"
	"github.com/lullwake/lullwake/pkg/events"
)

const formatCSV format = "csv"

func (a *app) usageCommand() *cobra.Command {
	var query events.UsageQuery
	var step *events.Duration
	timeout := time.Minute
	cmd := &cobra.Command{
		Use:   "usage [SESSION]",
		Short: "Add up what sessions have used, closed ones too",
		Long: `Add up what sessions have used in a period, closed ones too. It wakes none.

AWAKE is all the time with a pod but for DOZING. COMMANDS counts each exec, code
and turn that was handed to a sandbox and not rejected. STORED is what snapshots
added to their store. Usage counts under the labels that a session had then.`,
		Example: `  lullwake usage
  lullwake usage --by label:team --from 2030-01-01 --to 2030-02-01 -o csv
  lullwake usage demo --step 1d`,
		Args:              takes(0, 1),
		ValidArgsFunction: a.completeSession,
	}
	flags := cmd.Flags()
	flags.Var(dayFlag(&query.From), "from", "when the period begins; a date is in UTC (default the start of the month)")
	flags.Var(dayFlag(&query.To), "to", "when it has ended (default now)")
	flags.StringVar(&query.By, "by", events.BySession, "`what` gets a row: session, tenant, label, or label:NAME")
	flags.Var(durationFlag(&step), "step", "split each row into steps of this length")
	flags.VarP(pairsFlag(&query.Labels), "label", "l", "count only usage under this label; may be repeated")
	flags.Var(service.Duration(&timeout, time.Millisecond), "timeout", "how long to wait for an answer")
	flags.VarP(formatFlag(&a.format, formatText, formatJSON, formatCSV), "output", "o", "text, json or csv")
	completeFlag(cmd, "output", formatText, formatJSON, formatCSV)
	completeFlag(cmd, "by", events.BySession, events.ByTenant, events.ByLabel)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 && args[0] == "" {
			return errors.New("the session's name is empty")
		}
		query.Session, query.Step = strings.Join(args, ""), *cmp.Or(step, new(events.Duration))
		if _, err := query.Complete(time.Now()); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
		defer cancel()
		return a.usage(ctx, query)
	}
	return cmd
}

// dayFlag also reads a date, as the gateway does.
func dayFlag(into *time.Time) parser {
	return parser{"time", "", func(s string) error {
		if day, err := time.Parse(time.DateOnly, s); err == nil && !day.IsZero() {
			*into = day
			return nil
		}
		if err := timeFlag(into).Set(s); err != nil {
			return fmt.Errorf("%w, or a date", err)
		}
		return nil
	}}
}

func (a *app) usage(ctx context.Context, query events.UsageQuery) error {
	c, err := a.connect(a.tenantName())
	if err != nil {
		return err
	}
	defer c.Close()
	used, err := c.Usage(ctx, query)
	if err != nil {
		return err
	}
	if !used.KeptSince.IsZero() {
		a.notef("usage from before %s may have been deleted", used.KeptSince.Format(time.RFC3339))
	}
	if a.format == formatCSV {
		return sheet.WriteUsage(a.stdout, used)
	}
	return a.show(used, usageText(used))
}

func usageText(u events.Usage) string {
	heading, _, _ := strings.Cut(u.By, ":")
	line := func(name, start, amounts string) string {
		if u.Step > 0 {
			name += "\t" + start
		}
		return name + "\t" + amounts
	}
	rows := []string{line(strings.ToUpper(heading), "FROM", "AWAKE\tDOZING\tCOMMANDS\tSTORED")}
	for _, row := range u.Rows {
		name := cmp.Or(row.Session, "(none)")
		if u.By == events.ByTenant {
			name = u.Tenant
		} else if row.Label != "" {
			name = row.Label + "=" + row.Value
		}
		rows = append(rows, line(printable(name), row.Start.Format(time.RFC3339), amountsText(row.Amounts)))
	}
	rows = append(rows, line("(total)", "", amountsText(u.Total)))
	text := fmt.Sprintf("%s\n\nFrom %s to %s.", table(3, rows), u.From.Format(time.RFC3339), u.To.Format(time.RFC3339))
	if u.HeldBytes != nil && *u.HeldBytes > 0 {
		text += " The tenant's snapshots now take " + budget.FormatSize(*u.HeldBytes) + "."
	}
	return text
}

func amountsText(used events.Amounts) string {
	seconds := func(s float64) events.Duration {
		return events.Duration(time.Duration(s * float64(time.Second)).Round(time.Second))
	}
	return fmt.Sprintf("%s\t%s\t%d\t%s", seconds(used.AwakeSeconds), seconds(used.DozingSeconds), used.Commands, budget.FormatSize(used.StoredBytes))
}
