package cli

import (
	"errors"
	"math"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/dev"
	"github.com/lullwake/lullwake/internal/dev/connection"
	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/internal/service/provider"
)

func devCommand() *cobra.Command {
	o := dev.Options{IdleTimeout: catalog.DefaultProfile().IdleTimeout, Provider: provider.Local, NATSPort: 4222, HTTPPort: 8422}
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a whole Lullwake on this machine",
		Long: `Run NATS, Temporal and Lullwake's services on loopback, with their state in one folder.

With the local provider, commands run as you on this machine: it is no security boundary.
With --provider kubernetes they run in pods, in the cluster of $KUBECONFIG.

The folder remembers each flag, and its cluster, until you give another value or --forget it.`,
		Args: cobra.MatchAll(takes(0, 0), func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("nats-url") || cmd.Flags().Changed("tenant") {
				return errors.New("dev takes no --nats-url or --tenant: it runs its own NATS, and --config names its tenants")
			}
			return nil
		}),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if o.Dir == "" {
				if o.Dir, err = connection.DefaultDir(); err != nil {
					return err
				}
			}
			ctx, stop := service.UntilSignal(cmd.Context())
			defer stop()
			// Ctrl-C also ends the reader in "lullwake dev | tee log", before dev has stopped anything.
			defer surviveBrokenPipe()()
			o.Out = cmd.OutOrStdout()
			return dev.Run(ctx, &o)
		},
	}
	cmd.Flags().StringVar(&o.Dir, "dir", "", "the folder for all state (default $"+connection.DirVariable+", or ~/.lullwake)")
	cmd.Flags().StringSliceVar(&o.Forget, "forget", nil, "remembered settings to put back to their defaults, such as config,idle-timeout, or all")
	flags := pflag.NewFlagSet("remembered", pflag.ContinueOnError)
	flags.StringVar(&o.ConfigFile, "config", "", "a YAML file of tenants and profiles")
	flags.Var(service.Duration(&o.IdleTimeout, 0), "idle-timeout", "the idle timeout of profiles that name none; 0 is off")
	flags.Var(service.Duration(&o.DozeFor, 0), "doze-for", "how long idle sessions doze before they suspend, in profiles that do not say")
	flags.Var(service.Choice(&o.Provider, provider.Local, provider.Kubernetes), "provider", "where sandboxes run")
	flags.Var(service.Number(&o.NATSPort, 0, math.MaxUint16), "nats-port", "the port for NATS; 0 picks a free one")
	flags.Var(service.Number(&o.HTTPPort, 0, math.MaxUint16), "http-port", "the port for HTTP; 0 picks a free one")
	flags.Var(&o.CORSOrigins, "cors-origins", "the web origins whose pages may call the API with a token, separated by commas")
	flags.Var(&o.FrameOrigins, "frame-origins", "the web origins whose pages may show a link to a port in a frame, separated by commas")
	flags.StringVar(&o.ProxyListen, "proxy-listen", "", "the egress proxy's address (default a free port on loopback)")
	flags.Var(service.Origin(&o.ProxyURL, "http"), "proxy-url", "the egress proxy as pods see it, such as http://10.0.0.1:8424")
	flags.StringVar(&o.SnapshotURL, "snapshot-url", "", "where snapshots are kept, as for lullwake-worker (default the folder's own "+dev.SnapshotFolder+")")
	o.Remembered = flags
	cmd.Flags().AddFlagSet(flags)
	return cmd
}
