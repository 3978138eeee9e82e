package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/pkg/events"
)

// maxCommandListed is how many characters of a command a line of ps has.
const maxCommandListed = 120

func (a *app) processesCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "ps SESSION",
		Short: "List what runs in a session",
		Long: `List the commands, interpreters, terminals, servers and harness that run in a session.

What they have started in turn is left out. It thaws a dozing session, and wakes no other.`,
		Args: takes(1, 1),
		RunE: a.withSession(func(ctx context.Context, s session, _ []string) error {
			defer a.explainWaiting(ctx, s)()
			processes, err := a.listProcesses(ctx, s)
			if err != nil {
				return err
			}
			rows := []string{"PID\tID\tKIND\tFOR\tCOMMAND"}
			for _, p := range processes {
				rows = append(rows, fmt.Sprintf("%d\t%s\t%s\t%s\t%.*s", p.PID, printable(p.ID), printable(p.Kind), age(p.StartedAt), maxCommandListed, printable(p.Command)))
			}
			return a.show(append([]events.Process{}, processes...), table(3, rows))
		}),
	}
}

func (a *app) listProcesses(ctx context.Context, s session) ([]events.Process, error) {
	if err := s.mustExist(ctx); err != nil {
		return nil, err
	}
	processes, truncated, err := s.Processes(ctx)
	if truncated {
		a.notef("the list of processes was truncated after %d; more are running", len(processes))
	}
	return processes, err
}

func (a *app) killCommand() *cobra.Command {
	var request events.ProcessSignal
	cmd := &cobra.Command{
		Use:   "kill SESSION ID|PID",
		Short: "Send a signal to a command",
		Long: `Send a signal to the process group of a command that 'lullwake ps' lists.

For a command that is still queued, it waits until that starts. To stop work wherever it is, with
every process that it started, use 'lullwake cancel'.`,
		Example: `  lullwake kill demo 4711
  lullwake kill demo -s INT "$id"`,
		Args: cobra.MatchAll(takes(2, 2), func(_ *cobra.Command, args []string) error {
			request.ID, request.Signal = args[1], strings.ToUpper(request.Signal)
			_, err := events.New(source, "kill "+source, &request)
			return err
		}),
		RunE: a.withSession(func(ctx context.Context, s session, _ []string) error {
			stop := a.explainWaiting(ctx, s)
			processes, err := a.listProcesses(ctx, s)
			if stop(); err != nil {
				return err
			}
			if err := aimAt(processes, &request); err != nil {
				return err
			}
			return a.request(ctx, s, &request, fmt.Sprintf("%s is sent SIG%s", printable(request.ID), strings.TrimPrefix(request.Signal, "SIG")))
		}),
	}
	cmd.Flags().StringVarP(&request.Signal, "signal", "s", "TERM", "`name` of the signal, such as INT, HUP or KILL")
	cmd.Flags().StringVar(&request.Source, "source", "", "source of the event that started the command (default that of the one running, or "+source+")")
	return cmd
}

// aimAt gives a request the source and id of the process that its ID names, as an id or a pid. It
// leaves one that names none, which may be queued.
func aimAt(processes []events.Process, request *events.ProcessSignal) error {
	named := slices.DeleteFunc(processes, func(p events.Process) bool {
		return p.ID != request.ID && strconv.Itoa(p.PID) != request.ID || p.Source != cmp.Or(request.Source, p.Source)
	})
	switch {
	case len(named) == 0:
	case len(named) > 1:
		return errors.New("more than one process has that id or pid; give --source, or the other of the two that 'lullwake ps' shows")
	case named[0].Kind != events.ProcessCommand:
		return fmt.Errorf("%s is the %s %s, and only a command takes signals", request.ID, printable(named[0].Kind), printable(named[0].ID))
	default:
		request.Source, request.ID = named[0].Source, named[0].ID
	}
	return nil
}
