package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/internal/mcp"
	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/pkg/events"
)

func (a *app) mcpCommand() *cobra.Command {
	var scope mcp.Scope
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Offer sessions to a model as MCP tools, on standard input and output",
		Long: `Offer sessions to a model as MCP tools, on standard input and output.

It is for an MCP client to start. The tools run commands, read, write, edit and list files, and
open, suspend and close sessions.`,
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			// An empty name, as from an unset variable, must not open up the whole tenant.
			if cmd.Flags().Changed("session") {
				if err := (events.Address{Tenant: a.tenantName(), Session: scope.Session}).Validate(); err != nil {
					return err
				}
			}
			if scope.Client, err = a.connect(a.tenantName()); err != nil {
				return err
			}
			defer scope.Client.Close()
			if isTerminal(a.stdin) {
				a.notef("waiting for an MCP client on standard input; end with Ctrl-D")
			}
			ctx, stop := service.UntilSignal(cmd.Context())
			defer stop()
			defer surviveBrokenPipe()()
			return mcp.ServeStdio(ctx, scope, io.NopCloser(readUntilDone(ctx, a.stdin)), a.stdout)
		},
	}
	cmd.Flags().StringVar(&scope.Session, "session", "", "`name` of the only session that the tools reach (default all of the tenant's)")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("session", a.completeSession))
	return cmd
}
