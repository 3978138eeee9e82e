package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/pkg/client"
)

func (a *app) shellCommand() *cobra.Command {
	var o client.TerminalOptions
	key := byte(']' & controlMask)
	cmd := &cobra.Command{
		Use:   "shell SESSION [-- COMMAND [ARG...]]",
		Short: "Open a terminal in a session",
		Long: `Open a terminal in a session, opening or waking it if need be.

It runs bash, or sh, or the command. It reattaches by itself after a dropped connection.
Ctrl-] detaches, and leaves it running until the session suspends.

The exit code is the program's, or 0 detached, 122 rejected, 123 ended with its sandbox or taken
over, 125 an error of lullwake's own, 126 could not start.`,
		Example: `  lullwake shell demo
  lullwake shell demo -- top
  lullwake shell demo --name build   # starts it, or attaches to it again`,
		Annotations:       map[string]string{passesExitCode: "yes"},
		ValidArgsFunction: a.completeSession,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 && cmd.ArgsLenAtDash() != 1 {
				return errors.New("put -- between the session and the command")
			}
			return takes(1, -1)(cmd, args)
		},
		RunE: a.withSession(func(ctx context.Context, s session, command []string) error {
			if !utf8.ValidString(strings.Join(command, " ")) {
				return errors.New("the command is not valid UTF-8")
			}
			o.Command = commandOf(command)
			return a.explainShell(a.shell(ctx, s, o, key))
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Name, "name", "", "attach to the terminal of this `name`, or start one that outlives this command")
	flags.StringVarP(&o.Cwd, "cwd", "C", "", "working `folder`, relative to the workspace")
	flags.VarP(pairsFlag(&o.Env), "env", "e", "set a variable; may be repeated")
	flags.Var(keyFlag(&key), "detach-key", "ctrl- and a letter or one of [ \\ ] ^ _, or none")
	flags.StringVar(&o.Profile, "profile", "", "`name` of the profile, if this opens the session")
	return cmd
}

func (a *app) shell(ctx context.Context, s session, o client.TerminalOptions, key byte) error {
	screen := &screen{app: a}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	defer surviveBrokenPipe()()

	o.Rows, o.Cols = screen.size()
	o.OnConnection = screen.showConnection
	if o.Env == nil {
		o.Env = map[string]string{}
	}
	o.Env["TERM"] = cmp.Or(o.Env["TERM"], os.Getenv("TERM"), "dumb")
	stopExplaining := a.explainWaiting(ctx, s)
	terminal, err := s.Terminal(ctx, o)
	stopExplaining()
	if err != nil {
		return err
	}
	// An error means that the runner did not hear, and it gives up on the client by itself.
	leave := terminal.Close
	if o.Name != "" {
		leave = terminal.Detach
	}
	defer func() { _ = leave() }()
	if err := screen.makeRaw(); err != nil {
		return err
	}
	defer screen.restore()

	shown := inBackground(func() (int64, error) { return io.Copy(screen, terminal) })
	typed := inBackground(func() (detach bool, err error) { return screen.typeInto(terminal, key) })
	for {
		select {
		case <-resized:
			terminal.Resize(screen.size())
		case <-ctx.Done():
			return ctx.Err()
		case r := <-typed:
			if !r.value {
				continue
			}
			screen.restore()
			if err := terminal.Detach(); err != nil {
				return fmt.Errorf("could not detach from the terminal %s: %w", terminal.Name(), err)
			}
			screen.notef("detached; return with 'lullwake shell %s --name %s'", s.name, terminal.Name())
			return nil
		case r := <-shown:
			if r.err != nil {
				screen.endLine()
				return r.err
			}
			code, _ := terminal.ExitCode()
			return exitCode(code)
		}
	}
}

// explainShell gives the failures that have an exit code of their own that code.
func (a *app) explainShell(err error) error {
	_, rejected := errors.AsType[*client.ResultError](err)
	code := exitLost
	switch {
	case errors.Is(err, syscall.EPIPE):
		return exitCode(exitBrokenPipe)
	case rejected, errors.Is(err, client.ErrDenied):
		code = exitRejected
	case errors.Is(err, client.ErrTerminalNotStarted):
		code = exitNotStarted
	case errors.Is(err, client.ErrSessionClosed):
		err = fmt.Errorf("the terminal has ended: %w", err)
	case !errors.Is(err, client.ErrTerminalGone) && !errors.Is(err, client.ErrTerminalTaken):
		return err
	}
	a.notef("%s", explain(err))
	return exitCode(code)
}
