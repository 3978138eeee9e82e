package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/pkg/events"
)

type execOptions struct {
	workOptions
	request   events.Exec
	keepAwake bool
	noStdin   bool
}

func (a *app) execCommand() *cobra.Command {
	var o execOptions
	cmd := &cobra.Command{
		Use:   "exec SESSION -- COMMAND [ARG...]",
		Short: "Run a command in a session",
		Long: `Run a command in a session, opening or waking it if need be.

One argument is a line for sh -c; several are a program and its arguments. Piped input is read
to its end before the command starts, for as long as --timeout allows.
Ctrl-C cancels the command; a second one stops waiting.

The exit code is the command's, or 122 rejected, 123 lost, 124 timed out, 125 an error of
lullwake's own, 126 could not start, 130 cancelled.`,
		Example: `  lullwake exec demo -- 'ls | wc -l'
  lullwake exec demo --timeout 10m -- make test
  lullwake exec demo -- sort < names.txt`,
		Annotations: map[string]string{passesExitCode: "yes"},
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash > 1 {
				return errors.New("only the session and flags may come before --")
			} else if dash < 0 && len(args) > 1 {
				// Otherwise the command's own -d or -n would be taken for ours.
				return errors.New("put -- between the session and the command")
			}
			return takes(2, -1)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if slices.ContainsFunc(args, func(arg string) bool { return !utf8.ValidString(arg) }) {
				return errors.New("the command is not valid UTF-8; pass such bytes on standard input")
			}
			o.request.Command = events.Command{Argv: args[1:]}
			if len(args) == 2 {
				o.request.Command = events.Command{Line: args[1]}
			}
			if !o.keepAwake {
				o.request.KeepAwake = &o.keepAwake
			}
			return a.exec(cmd.Context(), args[0], o)
		},
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w\nIf the flag is the command's, put -- before the command", err)
	})
	flags := cmd.Flags()
	flags.StringVarP(&o.request.Cwd, "cwd", "C", "", "working `folder`, relative to the workspace")
	flags.VarP(pairsFlag(&o.request.Env), "env", "e", "set a variable; may be repeated")
	flags.Var(durationFlag(&o.request.Timeout), "timeout", "stop the command after this long; 0 is never (default the profile's)")
	flags.BoolVarP(&o.request.Background, "background", "d", false, "print the id and return, leaving the queue free; see 'lullwake attach'")
	flags.BoolVar(&o.keepAwake, "keep-awake", true, "whether a background command keeps the session from suspending")
	flags.BoolVarP(&o.noStdin, "no-stdin", "n", false, "do not read standard input")
	flags.StringVar(&o.id, "id", "", "name the work; sent again, it is not run again (default a new id)")
	flags.StringVar(&o.profile, "profile", "", "`name` of the profile, if this opens the session")
	return cmd
}

func (a *app) exec(ctx context.Context, name string, o execOptions) error {
	o.id = cmp.Or(o.id, uuid.NewString())
	// Find a bad request before its input is read and uploaded.
	if _, err := events.New(source, o.id, &o.request); err != nil {
		return err
	}
	s, err := a.connectSession(name)
	if err != nil {
		return err
	}
	defer s.client.Close()

	interrupts, stop := listenForInterrupts()
	defer stop()
	discardStdin := func() {}
	if !o.noStdin && !isTerminal(a.stdin) {
		if discardStdin, err = a.giveStdin(ctx, s, &o.request, interrupts); err != nil {
			return err
		}
	}
	o.background = o.request.Background
	return a.run(ctx, s, &o.request, o.workOptions, a.output(), interrupts, discardStdin)
}
