package cli

import (
	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/internal/catalog"
)

func (a *app) tokenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "token",
		Short: "Make a bearer token for the gateway, and its hash",
		Long: `Make a bearer token for the gateway, and its hash. Nothing is sent or stored.

Give the token to its user, and put the hash in the profile file:

  tenants:
    acme:
      tokens:
        ci: {sha256: HASH}`,
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			token := catalog.NewToken()
			hash := catalog.HashToken(token)
			return a.show(map[string]string{"token": token, "sha256": hash}, "token: "+token+"\nsha256: "+hash)
		},
	}
}
