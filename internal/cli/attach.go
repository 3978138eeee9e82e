package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

func (a *app) attachCommand() *cobra.Command {
	var from string
	var stdoutOffset, stderrOffset uint
	cmd := &cobra.Command{
		Use:     "attach SESSION ID",
		Aliases: []string{"logs"},
		Short:   "Show the output of a command or a turn, running or ended, and exit with its code",
		Long: `Show the output of a command or a turn, running or ended, and exit with its code as exec does.

It wakes nothing, and Ctrl-C leaves the work running.`,
		Example:     `  id=$(lullwake exec demo --background -- make test)` + "\n" + `  lullwake attach demo "$id"`,
		Annotations: map[string]string{passesExitCode: "yes"},
		Args:        takes(2, 2),
		RunE: a.withSession(func(ctx context.Context, s session, args []string) error {
			out := a.output()
			out.StdoutOffset, out.StderrOffset = int64(stdoutOffset), int64(stderrOffset)
			return a.attach(ctx, s, s.Attach(from, args[0]), out)
		}),
	}
	cmd.Flags().StringVar(&from, "source", source, "source of the event that started the work")
	cmd.Flags().UintVar(&stdoutOffset, "stdout-offset", 0, "skip this many `bytes` of standard output")
	cmd.Flags().UintVar(&stderrOffset, "stderr-offset", 0, "skip this many `bytes` of standard error")
	return cmd
}

func (a *app) attach(ctx context.Context, s session, work *client.Work, out client.Output) error {
	defer a.explainWaiting(ctx, s)()
	var heard atomic.Bool
	if a.format == formatText {
		out.Stdout, out.Stderr = tellingWriter{out.Stdout, &heard}, tellingWriter{out.Stderr, &heard}
		out.Events = func(e event.Event) error {
			heard.Store(true)
			return a.showAgentEvent(e)
		}
	}
	ended := inBackground(func() (client.Result, error) { return work.Stream(ctx, out) })
	// Work that was sent a moment ago may not have opened its session yet.
	doubt := time.After(patience)
	for {
		select {
		case r := <-ended:
			return a.finish(s, work, r.value, r.err)
		case <-ctx.Done():
			return ctx.Err()
		case <-doubt:
			if heard.Load() {
				continue
			}
			status, err := statusWithin(ctx, s, patience)
			if errors.Is(err, client.ErrNotFound) {
				return err
			}
			if err != nil {
				doubt = time.After(patience)
			} else if status.State != events.StateRunning {
				a.notef("the session is %s and nothing has come from %s; check the id with 'lullwake events %s'. Still waiting",
					printable(string(status.State)), work.ID(), s.name)
			}
		}
	}
}

type tellingWriter struct {
	io.Writer
	written *atomic.Bool
}

func (w tellingWriter) Write(p []byte) (int, error) {
	w.written.Store(true)
	return w.Writer.Write(p)
}

// output is where a command's bytes go. As JSON there is only the result.
func (a *app) output() client.Output {
	if a.format == formatJSON {
		return client.Output{}
	}
	return client.Output{Stdout: a.stdout, Stderr: a.stderr}
}

// finish says what a command's own output does not, and turns its result into an exit code.
func (a *app) finish(s session, work *client.Work, result client.Result, err error) error {
	if errors.Is(err, client.ErrOutputExpired) {
		a.notef("%s", err)
	} else if err != nil {
		return err
	}
	if a.format == formatJSON {
		err = a.printJSON(s.report(work, &result.Result))
	} else if err = cmp.Or(a.printReply(result.ReplyText()), a.printExecution(result.Execution)); err == nil {
		a.remarkOn(result)
	}
	if err != nil {
		return err
	}
	return exitCode(exitCodeOf(result.Result))
}

func (a *app) remarkOn(result client.Result) {
	if result.OverCap() {
		a.notef("output was truncated after %d bytes; send it to a file and fetch that with 'lullwake cp'", result.StdoutBytes+result.StderrBytes)
	}
	plainExit := result.Outcome == events.OutcomeFailed && result.ExitCode != nil && result.Signal == "" && result.Reason == ""
	if err := result.Err(); err != nil && !plainExit && result.Reason != events.ReasonException {
		a.notef("%s", explain(err))
	} else if result.Message != "" && (err == nil || result.Capped) {
		a.notef("%s", printable(result.Message))
	}
}
