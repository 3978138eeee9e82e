// Package cli is the lullwake command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/internal/version"
)

// app is what the commands share: the standard streams and the global flags.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	natsURL, tenant, dir string
	format               format
	// natsFlags fill nats with all but its URL.
	natsFlags *service.Flags
	nats      *service.NATS
}

// Main runs the command with args, which leave out the program's name, and returns its exit code.
func Main(args []string) int {
	return appOn(os.Stdin, os.Stdout, os.Stderr).main(args)
}

func appOn(stdin io.Reader, stdout, stderr io.Writer) *app {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr, format: formatText, natsFlags: service.NewFlags("lullwake")}
	a.nats = service.NATSSecurityFlags(a.natsFlags)
	return a
}

func (a *app) main(args []string) int {
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra reads os.Args.
	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	if errors.Is(err, context.Canceled) {
		return exitCancelled
	}
	a.notef("%s", explain(err))
	code := exitError
	if !started {
		fmt.Fprintf(a.stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		code = exitUsage
	}
	if cmd.Annotations[passesExitCode] != "" {
		code = exitOwnError
	}
	return code
}

// namesElsewhere has what other tools, and the SDKs, call a command.
var namesElsewhere = map[string][]string{
	"exec": {"run"}, "open": {"create", "new", "start"}, "close": {"delete", "rm", "destroy"},
	"suspend": {"pause", "doze", "sleep", "stop"}, "wake": {"resume"}, "rollback": {"restore"}, "cp": {"upload", "download"},
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "lullwake",
		Short: "Sandboxes that sleep when idle and wake on the next event",
		Example: `  lullwake dev                    # in one terminal
  lullwake exec demo -- echo hi   # in another`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	flags := root.PersistentFlags()
	flags.StringVar(&a.natsURL, "nats-url", "", "`URL` of the NATS server (default $LULLWAKE_NATS_URL, or that of lullwake dev)")
	flags.StringVar(&a.tenant, "tenant", "", "`name` of the tenant (default $LULLWAKE_TENANT, or \"default\")")
	flags.StringVar(&a.dir, "dir", "", "`folder` of the lullwake dev to use (default $LULLWAKE_DIR, or ~/.lullwake)")
	flags.AddFlagSet(a.natsFlags.FlagSet)

	for _, cmd := range []*cobra.Command{
		a.execCommand(), a.codeCommand(), a.promptCommand(), a.attachCommand(), a.cancelCommand(), a.copyCommand(), a.watchCommand(), a.sendCommand(),
		a.processesCommand(), a.killCommand(), a.listCommand(), a.statusCommand(), a.historyCommand(), a.metricsCommand(), a.eventsCommand(), a.auditCommand(),
		a.openCommand(), a.wakeCommand(), a.suspendCommand(), a.closeCommand(), a.purgeCommand(), a.rollbackCommand(), a.forkCommand(), a.tokenCommand(),
		a.doctorCommand(), a.versionCommand(),
	} {
		a.outputFlag(cmd)
		if cmd.ValidArgsFunction == nil && cmd.ValidArgs == nil {
			cmd.ValidArgsFunction = a.completeSession
		}
		cmd.SuggestFor = namesElsewhere[cmd.Name()]
		root.AddCommand(cmd)
	}
	root.AddCommand(a.usageCommand(), a.shellCommand(), a.mcpCommand(), a.snapshotCommand(), a.deadCommand(), devCommand())
	return root
}

func (a *app) outputFlag(cmd *cobra.Command) {
	cmd.Flags().VarP(formatFlag(&a.format, formatText, formatJSON), "output", "o", "text or json")
	completeFlag(cmd, "output", formatText, formatJSON)
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "version",
		Short:             "Print this program's version",
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			return a.show(map[string]string{"version": version.String()}, "lullwake version "+version.String())
		},
	}
}

// takes checks the number of arguments, and shows the usage line if it is wrong. A negative
// most is no limit.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch parent := cmd.Parent().CommandPath(); {
		case len(args) < least:
			return fmt.Errorf("too few arguments for: %s %s", parent, cmd.Use)
		case most >= 0 && len(args) > most:
			return fmt.Errorf("too many arguments for: %s %s", parent, cmd.Use)
		}
		return nil
	}
}

// takesText is for a session and, unless it comes on standard input, one text.
func takesText(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > 2 {
			return fmt.Errorf("put %s in quotes, as one argument", what)
		}
		return takes(1, 2)(cmd, args)
	}
}
