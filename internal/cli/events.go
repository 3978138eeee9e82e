package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

func (a *app) eventsCommand() *cobra.Command {
	var query client.Query
	var onlyNew bool
	kinds := []events.Kind{events.KindState, events.KindOutput, events.KindResult, events.KindAgent}
	cmd := &cobra.Command{
		Use:   "events SESSION",
		Short: "Show what a session has emitted, without waking it",
		Long: `Show what a session has emitted, oldest first, without waking it.

Each line starts with the sequence to give to --after. With -o json each line is a CloudEvent,
with that number in its streamsequence attribute.`,
		Args: takes(1, 1),
	}
	timeout := timeoutFlag(cmd)
	flags := cmd.Flags()
	flags.BoolVarP(&query.Follow, "follow", "f", false, "go on with new events")
	flags.BoolVar(&onlyNew, "new", false, "follow, leaving out what is already stored")
	flags.Uint64Var(&query.After, "after", 0, "start after this `sequence`")
	flags.Var(service.Number(&query.Last, 1, 1000), "last", "start with the last so many stored events")
	flags.StringVar((*string)(&query.Kind), "kind", "", "show only one `kind`: state, output, result or agent")
	completeFlag(cmd, "kind", kinds...)
	cmd.MarkFlagsMutuallyExclusive("new", "after", "last")
	cmd.RunE = a.withSession(func(ctx context.Context, s session, _ []string) (err error) {
		if query.Kind != "" && !slices.Contains(kinds, query.Kind) {
			return fmt.Errorf("--kind %q is not one of %s", query.Kind, kinds)
		}
		if query.Follow = query.Follow || onlyNew; onlyNew {
			asking, cancel := context.WithTimeout(ctx, *timeout)
			defer cancel()
			if query.After, err = s.LastSequence(asking); err != nil {
				return err
			}
		}
		return a.events(ctx, s, query, *timeout)
	})
	return cmd
}

func (a *app) events(ctx context.Context, s session, query client.Query, timeout time.Duration) error {
	// A name with no session may still have events: the rejections of what was sent to it.
	_, unknown := statusWithin(ctx, s, timeout)
	if unknown != nil && !errors.Is(unknown, client.ErrNotFound) {
		return unknown
	}
	if unknown != nil && query.Follow {
		a.notef("there is no session %s yet; waiting for it", s.name)
	}
	for stored, err := range s.Events(ctx, query) {
		if err == nil {
			err = a.printEvent(stored)
		}
		if err != nil {
			return err
		}
		unknown = nil
	}
	return unknown
}

func (a *app) printEvent(stored client.StoredEvent) error {
	e := stored.Event
	if a.format == formatJSON {
		// Added to the text, because an agent's event may have no room for another attribute.
		e.SetExtension("streamsequence", nil)
		encoded, err := events.Encode(e)
		if err != nil {
			return err
		}
		return a.printJSON(json.RawMessage(fmt.Appendf(encoded[:len(encoded)-1], `,"streamsequence":"%d"}`, stored.Sequence)))
	}
	at := "-"
	if !e.Time().IsZero() {
		at = e.Time().Local().Format(time.DateTime)
	}
	kind, text := a.describe(e)
	_, err := fmt.Fprintf(a.stdout, "%-6d %-19s  %-6s  %s\n", stored.Sequence, at, kind, text)
	return err
}

func (a *app) describe(e event.Event) (events.Kind, string) {
	var (
		change events.StateChange
		output events.Output
		result events.Result
		file   events.FileChange
	)
	holds := func(eventType string, data any) bool {
		return e.Type() == eventType && json.Unmarshal(e.Data(), data) == nil
	}
	work := printable(events.CauseOf(e).ID)
	switch {
	case holds(events.TypeState, &change):
		return events.KindState, a.paint(change.State) + printable(unlessEmpty(" (%s)", change.Reason)+unlessEmpty(": %s", change.Message))
	case holds(events.TypeOutput, &output):
		return events.KindOutput, fmt.Sprintf("%s  %s %q", work, printable(string(output.Stream)), output.Bytes())
	case holds(events.TypeFileChange, &file):
		return events.KindOutput, work + "  " + changeLine(file)
	case holds(events.TypeResult, &result):
		return events.KindResult, work + "  " + summary(result)
	}
	return events.KindAgent, agentLine(e)
}

func agentLine(e event.Event) string {
	return printable(strings.TrimSpace(e.Type() + "  " + string(e.Data())))
}
