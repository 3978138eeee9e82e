package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
)

func (a *app) deadCommand() *cobra.Command {
	dead := &cobra.Command{
		Use:   "dead",
		Short: "Read and replay the messages that were not usable events",
		Long: `Read and replay dead letters: the messages that were not usable events.

These commands cover all tenants, and need an operator's NATS credentials.`,
		// Without these, cobra would take a mistyped command for a request for help.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	for _, cmd := range []*cobra.Command{a.deadListCommand(), a.deadShowCommand(), a.replayCommand()} {
		a.outputFlag(cmd)
		cmd.ValidArgsFunction = cobra.NoFileCompletions
		dead.AddCommand(cmd)
	}
	return dead
}

// withLetters makes a command that works on the dead letters.
func (a *app) withLetters(use func(context.Context, *store.Letters) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		server, err := a.findServer()
		if err != nil {
			return err
		}
		return server.operate(cmd.Context(), func(ctx context.Context, conn *nats.Conn) error {
			letters, err := store.OpenLetters(ctx, conn)
			if errors.Is(err, jetstream.ErrStreamNotFound) {
				return fmt.Errorf("this NATS account has no stream %s, which ingest makes\n%s", events.DeadStream, checkServices)
			}
			if err != nil {
				return err
			}
			return use(ctx, letters)
		})
	}
}

// sequencesInto checks that every argument is a letter's sequence.
func sequencesInto(sequences *[]uint64) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		for _, arg := range args {
			sequence, err := strconv.ParseUint(arg, 10, 64)
			if err != nil || sequence == 0 {
				return fmt.Errorf("%q is not a sequence from 'lullwake dead ls'", arg)
			}
			*sequences = append(*sequences, sequence)
		}
		return nil
	}
}

// A letterReport is the JSON form of a dead letter. A list leaves out the headers and the body.
type letterReport struct {
	Sequence uint64      `json:"sequence"`
	Time     time.Time   `json:"time"`
	Tenant   string      `json:"tenant,omitempty"`
	Session  string      `json:"session,omitempty"`
	Subject  string      `json:"subject"`
	Error    string      `json:"error"`
	Size     int         `json:"size"`
	Headers  nats.Header `json:"headers,omitempty"`
	Text     *string     `json:"text,omitempty"`
	Base64   []byte      `json:"base64,omitempty"`
}

func reportOf(l *store.Letter) letterReport {
	return letterReport{
		Sequence: l.Sequence, Time: l.Time, Tenant: l.Address.Tenant, Session: l.Address.Session,
		Subject: l.Subject, Error: l.Cause, Size: len(l.Data),
	}
}

func (r letterReport) address() string {
	if r.Session == "" {
		return "-"
	}
	return r.Tenant + "/" + r.Session
}

func (a *app) deadListCommand() *cobra.Command {
	var after uint64
	limit := 100
	cmd := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List dead letters, oldest first; with --tenant, only that tenant's",
		Args:    takes(0, 0),
		PreRunE: func(*cobra.Command, []string) error {
			return events.Address{Tenant: cmp.Or(a.tenant, "any"), Session: "any"}.Validate()
		},
		RunE: a.withLetters(func(ctx context.Context, letters *store.Letters) error {
			return a.listLetters(ctx, letters, after, limit)
		}),
	}
	cmd.Flags().Uint64Var(&after, "after", 0, "start after this `sequence`")
	cmd.Flags().Var(service.Number(&limit, 1, math.MaxInt32), "limit", "list no more than this many")
	return cmd
}

func (a *app) listLetters(ctx context.Context, letters *store.Letters, after uint64, limit int) error {
	list, rows := []letterReport{}, []string{"SEQUENCE\tAGE\tSESSION\tBYTES\tERROR"}
	for {
		letter, err := letters.Next(ctx, a.tenant, after)
		if err != nil {
			return err
		}
		if letter == nil {
			break
		}
		if len(list) == limit {
			defer a.notef("there are more: add --after %d", after)
			break
		}
		r := reportOf(letter)
		list, after = append(list, r), letter.Sequence
		rows = append(rows, fmt.Sprintf("%d\t%s\t%s\t%d\t%s", r.Sequence, age(r.Time), r.address(), r.Size, printable(r.Error)))
	}
	return a.show(list, table(3, rows))
}

func (a *app) deadShowCommand() *cobra.Command {
	var raw bool
	var sequences []uint64
	cmd := &cobra.Command{
		Use:   "show SEQUENCE",
		Short: "Show a dead letter: its cause, headers and body",
		Args: cobra.MatchAll(takes(1, 1), sequencesInto(&sequences), func(*cobra.Command, []string) error {
			if raw && a.format == formatJSON {
				return errors.New("give --raw or -o json, not both")
			}
			return nil
		}),
		RunE: a.withLetters(func(ctx context.Context, letters *store.Letters) error {
			letter, err := letters.Get(ctx, sequences[0])
			switch {
			case err != nil:
			case !raw:
				err = a.printLetter(letter)
			case isTerminal(a.stdout):
				_, err = fmt.Fprintln(a.stdout, printableLines(string(letter.Data)))
			default:
				_, err = a.stdout.Write(letter.Data)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&raw, "raw", false, "print only the body: its exact bytes, unless to a terminal")
	return cmd
}

func (a *app) printLetter(letter *store.Letter) error {
	r := reportOf(letter)
	if r.Headers, r.Base64 = letter.Header, letter.Data; utf8.Valid(letter.Data) {
		r.Text, r.Base64 = new(string(letter.Data)), nil
	}
	var text strings.Builder
	row := func(name, value string) { fmt.Fprintf(&text, "%-10s %s\n", name+":", printable(value)) }
	row("Sequence", fmt.Sprint(r.Sequence))
	row("Time", r.Time.Local().Format(time.RFC3339))
	row("Session", r.address())
	row("Subject", r.Subject)
	row("Error", r.Error)
	for _, name := range slices.Sorted(maps.Keys(letter.Header)) {
		for _, value := range letter.Header[name] {
			row("Header", name+": "+value)
		}
	}
	row("Body", fmt.Sprintf("%d bytes", r.Size))
	// The indent keeps a body from passing for the rows above.
	for line := range strings.Lines(printableLines(string(letter.Data))) {
		fmt.Fprintf(&text, "  %s\n", strings.TrimSuffix(line, "\n"))
	}
	return a.show(r, strings.TrimSuffix(text.String(), "\n"))
}
