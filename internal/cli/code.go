package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/pkg/events"
)

func (a *app) codeCommand() *cobra.Command {
	var request events.CodeRun
	var o workOptions
	cmd := &cobra.Command{
		Use:   "code SESSION [CODE|-]",
		Short: "Run Python or bash in an interpreter that keeps its state",
		Long: `Run Python or bash in an interpreter that keeps its state, opening or waking the session if need be.

Without CODE, standard input is read to its end. What the code displays is printed as text; -o json
has every form, such as a plot's image. Ctrl-C interrupts the code and keeps the state.
The exit codes are those of exec, and 1 for an exception.`,
		Example: `  lullwake code demo 'x = 21'
  lullwake code demo 'x * 2'
  lullwake code demo --language bash 'cd repo'`,
		Annotations: map[string]string{passesExitCode: "yes"},
		Args:        takesText("the code"),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.connectSession(a.tenantName(), args[0])
			if err != nil {
				return err
			}
			defer s.client.Close()
			code, err := a.readText("the code", args[1:])
			if err != nil {
				return err
			}
			request.Code = string(code)
			return a.run(cmd.Context(), s, &request, o)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&request.Language, "language", "l", events.LanguagePython, "python or bash")
	completeFlag(cmd, "language", events.LanguagePython, events.LanguageBash)
	flags.StringVar(&request.Context, "context", "", "`name` of another interpreter, with state of its own")
	flags.BoolVar(&request.Restart, "restart", false, "start the interpreter afresh first")
	flags.StringVarP(&request.Cwd, "cwd", "C", "", "`folder` to change to first")
	flags.VarP(pairsFlag(&request.Env), "env", "e", "set a variable for this run; may be repeated")
	flags.Var(durationFlag(&request.Timeout), "timeout", "interrupt the code after this long; 0 is never (default the profile's)")
	noQueueFlag(cmd, &request.Queue)
	flags.StringVar(&o.id, "id", "", "name the work; sent again, it is not run again (default a new id)")
	flags.StringVar(&o.profile, "profile", "", "`name` of the profile, if this opens the session")
	return cmd
}

// printExecution prints what only the result of code has.
func (a *app) printExecution(e events.Execution) error {
	for _, display := range e.Results {
		forms := "<" + strings.Join(slices.Sorted(maps.Keys(display)), ", ") + ">"
		if err := a.printReply(cmp.Or(display.Text("text/plain"), forms)); err != nil {
			return err
		}
	}
	if e.Error != nil {
		fmt.Fprintln(a.stderr, printableLines(strings.TrimSpace(cmp.Or(e.Error.Traceback, e.Error.Name+": "+e.Error.Value))))
	}
	if e.ResultsOmitted > 0 {
		a.notef("%d results were left out for their size", e.ResultsOmitted)
	}
	if e.NewContext {
		a.notef("this ran in a new context")
	}
	return nil
}
