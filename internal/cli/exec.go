package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/pkg/events"
)

func (a *app) execCommand() *cobra.Command {
	var request events.Exec
	var o workOptions
	var keepAwake bool
	cmd := &cobra.Command{
		Use:   "exec SESSION -- COMMAND [ARG...]",
		Short: "Run a command in a session",
		Long: `Run a command in a session, opening or waking it if need be.

One argument is a line for sh -c; several are a program and its arguments.
Ctrl-C cancels the command; a second one stops waiting.

Piped input is passed on as it comes. A command whose input has not ended when it is sent, or that
has a terminal, waits its turn and then leaves the queue free.

The exit code is the command's, or 122 rejected, 123 lost, 124 timed out, 125 an error of
lullwake's own, 126 could not start, 130 cancelled.`,
		Example: `  lullwake exec demo -- 'ls | wc -l'
  lullwake exec demo --timeout 10m -- make test
  lullwake exec demo -- sort < names.txt
  lullwake exec demo -t -- python3
  lullwake exec demo --no-queue -- tail build.log`,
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
			if !utf8.ValidString(strings.Join(args, " ")) {
				return errors.New("the command is not valid UTF-8; pass such bytes on standard input")
			}
			request.Command, request.Background = commandOf(args[1:]), o.background
			if !keepAwake {
				request.KeepAwake = &keepAwake
			}
			if o.tty {
				request.TTY = (&screen{app: a}).tty()
				if term := os.Getenv("TERM"); term != "" && request.Env["TERM"] == "" {
					_ = pairsFlag(&request.Env).Set("TERM=" + term) // It has a name.
				}
			}
			// Find a bad request before its input is read and uploaded.
			if _, err := events.New(source, cmp.Or(o.id, "any"), &request); err != nil {
				return err
			}
			s, err := a.connectSession(a.tenantName(), args[0])
			if err != nil {
				return err
			}
			defer s.client.Close()
			return a.run(cmd.Context(), s, &request, o)
		},
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w\nIf the flag is the command's, put -- before the command", err)
	})
	flags := cmd.Flags()
	flags.StringVarP(&request.Cwd, "cwd", "C", "", "working `folder`, relative to the workspace")
	flags.VarP(pairsFlag(&request.Env), "env", "e", "set a variable; may be repeated")
	flags.Var(durationFlag(&request.Timeout), "timeout", "stop the command after this long; 0 is never (default the profile's, but never with --background)")
	flags.BoolVarP(&o.background, "background", "d", false, "print the id and return, leaving the queue free; see 'lullwake attach'")
	flags.BoolVar(&keepAwake, "keep-awake", true, "whether a background command keeps the session from sleeping")
	flags.BoolVarP(&o.noStdin, "no-stdin", "n", false, "do not read standard input")
	flags.BoolVar(&o.wholeStdin, "whole-stdin", false, "read piped input to its end before the command is sent, as --background does")
	flags.BoolVarP(&o.tty, "tty", "t", false, "run it on a terminal, which gets what you type")
	cmd.MarkFlagsMutuallyExclusive("whole-stdin", "tty")
	noQueueFlag(cmd, &request.Queue)
	flags.StringVar(&o.id, "id", "", "name the work; sent again, it is not run again (default a new id)")
	flags.StringVar(&o.profile, "profile", "", "`name` of the profile, if this opens the session")
	return cmd
}

// commandOf takes one argument for a line, and several for a program and its arguments.
func commandOf(args []string) events.Command {
	if len(args) == 1 {
		return events.Command{Line: args[0]}
	}
	return events.Command{Argv: args}
}

// noQueueFlag leaves queue nil unless it is given.
func noQueueFlag(cmd *cobra.Command, queue **bool) {
	cmd.Flags().BoolFunc("no-queue", "go now, beside whatever holds the session's queue", func(text string) error {
		now, err := strconv.ParseBool(text)
		if *queue = nil; now {
			*queue = new(false)
		}
		return err
	})
}
