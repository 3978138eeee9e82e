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

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

// auditTextShown keeps a row to about a line.
const auditTextShown = 80

func (a *app) auditCommand() *cobra.Command {
	var filter events.AuditFilter
	var all bool
	cmd := &cobra.Command{
		Use:   "audit [SESSION]",
		Short: "Show who asked for what, when, and how it ended",
		Long: `Show who asked for what, when, and how it ended, oldest first. It wakes no session.
An entry comes about two seconds after its result.

WHO is verified, but for what is in brackets, which the caller has said of itself. As JSON, each
entry is a line, with a cursor: to copy the record, give the last one as --after the next time.`,
		Example: `  lullwake audit demo
  lullwake audit --actor token:ci --outcome rejected --since 24h
  lullwake audit --all -o json > audit.jsonl`,
		Args: takes(0, 1),
	}
	flags := cmd.Flags()
	flags.StringVar(&filter.Action, "action", "", "only this `action`, such as exec, terminal, file or file.write")
	flags.StringVar(&filter.Actor, "actor", "", "only this `name`: token:NAME, jwt:ISSUER/SUBJECT or hook:NAME")
	flags.StringVar((*string)(&filter.Via), "via", "", fmt.Sprintf("only what came by this `way`, of %v", events.Vias()))
	flags.StringVar((*string)(&filter.Outcome), "outcome", "", "only this `outcome`, such as rejected or running")
	flags.StringVar(&filter.ID, "id", "", "only the work, token or link with this `id`")
	flags.Var(pastFlag(&filter.Since), "since", "only from this time on, or from this long ago")
	flags.Var(pastFlag(&filter.Until), "until", "only before this time, or before this long ago")
	flags.StringVar(&filter.After, "after", "", "show all that has been recorded after the entry with this `cursor`")
	flags.BoolVar(&all, "all", false, "show all, and not only the last")
	last := flags.IntP("last", "n", 100, "how many to show")
	cmd.MarkFlagsMutuallyExclusive("all", "last")
	cmd.MarkFlagsMutuallyExclusive("after", "last")
	timeout := timeoutFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *last < 1 {
			return errors.New("--last must be at least 1")
		}
		filter.Session, filter.OldestFirst = strings.Join(args, ""), all || filter.After != ""
		return a.audit(cmd.Context(), filter, *last, *timeout)
	}
	return cmd
}

// pastFlag reads a time, or how long ago that was.
func pastFlag(into *time.Time) parser {
	return parser{"time", "", func(s string) error {
		var ago events.Duration
		if ago.UnmarshalText([]byte(s)) == nil {
			*into = time.Now().Add(-time.Duration(ago))
		} else if err := timeFlag(into).Set(s); err != nil && timeFlag(into).Set(s+" 00:00") != nil {
			return fmt.Errorf("%w; or a day; or a duration such as 24h", err)
		}
		return nil
	}}
}

// audit shows the last entries, or if the filter goes forwards all. patience is for each.
func (a *app) audit(ctx context.Context, filter events.AuditFilter, last int, patience time.Duration) error {
	c, err := a.connect(a.tenantName())
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(patience, func() { cancel(fmt.Errorf("no entry came within %s; raise --timeout", patience)) })
	defer silence.Stop()

	var entries []events.AuditEntry
	for entry, err := range c.Audit(ctx, filter) {
		if err == nil && len(entries) == last && !filter.OldestFirst {
			defer a.notef("there are earlier entries, which --all or --last shows")
			break
		}
		if silence.Stop(); err == nil && filter.OldestFirst && a.format == formatJSON {
			err = a.printJSON(entry)
		} else {
			entries = append(entries, entry)
		}
		if silence.Reset(patience); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	if !filter.OldestFirst {
		slices.Reverse(entries)
	}
	return a.showAudit(entries)
}

func (a *app) showAudit(entries []events.AuditEntry) error {
	if a.format == formatJSON {
		for _, entry := range entries {
			if err := a.printJSON(entry); err != nil {
				return err
			}
		}
		return nil
	}
	rows := []string{"TIME\tSESSION\tVIA\tWHO\tACTION\tOUTCOME\tWHAT"}
	for _, e := range entries {
		what := record.ClipTo(e.Text, auditTextShown)
		if e.Port != 0 {
			what = strings.TrimSpace(fmt.Sprint(e.Port, " ", what))
		} else if e.Source == "" {
			what = cmp.Or(what, e.ID)
		}
		cells := []string{
			e.Time.Local().Format(time.DateTime), e.Session, string(e.Actor.Via), actorText(e.Actor), e.Action,
			summary(events.Result{Outcome: e.Outcome, Reason: e.Reason, ExitCode: e.ExitCode}), what,
		}
		for i, cell := range cells {
			cells[i] = cmp.Or(printable(cell), "-")
		}
		rows = append(rows, strings.Join(cells, "\t"))
	}
	return a.show(nil, table(2, rows))
}

func actorText(actor events.Actor) string {
	return strings.TrimSpace(actor.Name + unlessEmpty(" [%s]", actor.Claimed))
}
