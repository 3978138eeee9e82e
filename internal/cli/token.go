package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/events"
)

func (a *app) tokenCommand() *cobra.Command {
	var names []string
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Make a bearer token for the gateway, and its hash",
		Long: `Make a bearer token for the gateway, and its hash. Nothing is sent or stored.

Give the token to its user, and put the other lines in the profile file.
Only there do its scopes take effect:

  tenants:
    acme:
      tokens:
        ci:
          sha256: HASH
          scopes: [read, exec]`,
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			token := catalog.NewToken()
			hash := catalog.HashToken(token)
			made, text := map[string]any{"token": token, "sha256": hash}, "token: "+token+"\nsha256: "+hash
			if cmd.Flags().Changed("scopes") {
				scopes, err := events.ParseScopes(names...)
				if err != nil {
					return fmt.Errorf("--scopes: %w", err)
				}
				made["scopes"], text = scopes, text+"\nscopes: ["+strings.Join(scopes.Names(), ", ")+"]"
			}
			return a.show(made, text)
		},
	}
	all := events.AllScopes.Names()
	cmd.Flags().StringSliceVar(&names, "scopes", nil, "what it may do: some of the `names` "+strings.Join(all, ",")+" (default all)")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("scopes", cobra.FixedCompletions(all, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}
