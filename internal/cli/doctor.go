package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/dev"
	"github.com/lullwake/lullwake/internal/dev/temporal"
	"github.com/lullwake/lullwake/internal/doctor"
	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/internal/service/provider"
)

// The parts of an installation.
const (
	partKubernetes = "kubernetes"
	partNATS       = "nats"
	partTemporal   = "temporal"
)

// A visit is one run of doctor: what it was told or has found out, and its findings.
type visit struct {
	*app
	doctor.Exam
	flags *service.Flags

	sandboxes provider.Settings
	// server has no NATS, and temporal no address, if nothing names one.
	server    natsServer
	temporal  *service.Temporal
	taskQueue string

	findings []finding
}

func (a *app) doctorCommand() *cobra.Command {
	v := &visit{app: a, flags: service.NewFlags("lullwake"), taskQueue: ring.DefaultTaskQueue}
	v.sandboxes.Kind = provider.Kubernetes
	parts := []string{partKubernetes, partNATS, partTemporal}
	cmd := &cobra.Command{
		Use:   "doctor [kubernetes|nats|temporal]...",
		Short: "Check an installation, and say how to fix it; changes nothing",
		Long: `Check an installation, or the parts that are named, and say how to fix it. It leaves nothing changed.

With no flags it checks a running lullwake dev, or else the cluster of your kubeconfig.
It gets, lists and asks for access reviews in Kubernetes. To see that NetworkPolicy holds, it
uses pods/exec in an unclaimed member of each pool. In NATS it publishes to $JS.API.INFO,
$JS.API.*.INFO.> and lullwake.api.*.status.*, and subscribes to _INBOX.>. On lullwake.sys.trial it
asks a worker to write, read, list and delete a small object in the store for snapshots. It cannot see whether
a pool of no replicas could start a pod, nor a watcher outside the cluster. It sees a dead worker
there after two minutes, and a controller with no Deployment only once something waits for it.

Flags that the services have too mean the same here, and are read from the same variables.
The exit code is 1 if a check failed or could not be made.`,
		Example: `  kubectl -n lullwake port-forward pod/nats-0 4222 8222 &
  kubectl -n lullwake port-forward service/temporal 7233 &
  password=$(kubectl -n lullwake get secret lullwake-nats -o go-template='{{.data.password | base64decode}}')
  LULLWAKE_NATS_URL=nats://lullwake:$password@127.0.0.1:4222 \
    lullwake doctor --temporal-address 127.0.0.1:7233 --nats-monitor-url http://127.0.0.1:8222`,
		ValidArgs: parts,
		Args:      cobra.OnlyValidArgs,
	}
	f := v.flags
	v.temporal = service.TemporalFlags(f)
	f.Lookup("temporal-address").DefValue = "" // Unlike a service, doctor guesses no address.
	f.Required(&v.taskQueue, "task-queue", "the workers' Temporal task queue")
	f.Var(service.Choice(&v.sandboxes.Kind, provider.Local, provider.Kubernetes), "provider", "where sandboxes run")
	f.StringVar(&v.sandboxes.ConfigFile, "config", "", "the YAML file of tenants and profiles (default: the deployed worker's)")
	f.StringVar(&v.sandboxes.Kubeconfig, "kubeconfig", "", "a kubeconfig file (default: as for kubectl)")
	f.StringVarP(&v.Namespace, "namespace", "n", "lullwake", "where the services are deployed; empty if they run outside the cluster")
	f.StringVar(&v.ControllerNamespace, "controller-namespace", "agent-sandbox-system", "where agent-sandbox's controller is deployed")
	f.StringSliceVar(&v.NATSMonitors, "nats-monitor-url", nil, "each NATS server's monitoring port, such as http://HOST:8222, to check that it syncs every write")
	cmd.Flags().AddFlagSet(f.FlagSet)
	timeout := timeoutFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if v.Timeout = *timeout; len(args) > 0 {
			parts = args
		}
		if err := v.locate(); err != nil {
			return err
		}
		v.examine(cmd.Context(), parts)
		return v.conclude()
	}
	return cmd
}

func (v *visit) given(flag, variable string) bool {
	return v.flags.Changed(flag) || os.Getenv(variable) != ""
}

// locate decides between a lullwake dev and the installation that the flags describe.
func (v *visit) locate() error {
	described := slices.ContainsFunc([]string{"temporal-address", "provider", "config", "kubeconfig", "namespace"}, v.flags.Changed)
	if described && v.dir != "" {
		return errors.New("--dir names a lullwake dev, which knows its own Temporal, provider, profiles and cluster\nLeave out those flags, or --dir.")
	}
	server, err := v.findServer()
	switch {
	case server.dev != nil && described, errors.Is(err, errNoDev) && v.dir == "":
	case err != nil:
		return err
	case server.dev != nil:
		info := server.dev
		v.server, v.Namespace, v.DevLog = server, "", filepath.Join(server.dir, dev.LogFile)
		v.temporal = &service.Temporal{Address: info.TemporalAddress, Namespace: temporal.Namespace}
		v.sandboxes = provider.Settings{Kind: cmp.Or(info.Provider, provider.Local), ConfigFile: info.ConfigFile, Kubeconfig: info.Kubeconfig}
		v.sayf("Checking the lullwake dev in %s.\n\n", printable(server.dir))
		return nil
	default:
		v.server = server
	}
	if err := v.flags.Resolve(os.Getenv); err != nil {
		return err
	}
	if !v.given("temporal-address", "LULLWAKE_TEMPORAL_ADDRESS") {
		v.temporal.Address = ""
	}
	if v.sandboxes.Kind == provider.Local {
		v.Namespace = ""
	}
	return nil
}

func (v *visit) examine(ctx context.Context, parts []string) {
	var catalog *catalog.Catalog
	if v.profilesAreHere() {
		catalog = doctor.Profiles(v.sandboxes.ConfigFile, v.reportOn("config"))
	}
	if slices.Contains(parts, partKubernetes) && v.sandboxes.Kind == provider.Kubernetes {
		catalog = v.examineCluster(ctx, catalog)
	}
	if slices.Contains(parts, partNATS) {
		v.examineNATS(ctx, catalog)
	}
	switch {
	case !slices.Contains(parts, partTemporal):
	case v.temporal.Address == "":
		v.unaddressed(partTemporal, "--temporal-address", 7233)
	default:
		v.Temporal(ctx, v.temporal, v.taskQueue, v.reportOn(partTemporal))
	}
}

func (v *visit) profilesAreHere() bool { return v.Namespace == "" || v.sandboxes.ConfigFile != "" }

// examineCluster returns the catalog that it was given, or else the deployed one.
func (v *visit) examineCluster(ctx context.Context, catalog *catalog.Catalog) *catalog.Catalog {
	settings, err := v.sandboxes.REST(ctx)
	if err != nil {
		v.unconnected(partKubernetes, err.Error(), "Give --kubeconfig. To try Lullwake without a cluster, start:\nlullwake dev")
		return catalog
	}
	cluster := v.Connect(ctx, settings, v.reportOn(partKubernetes))
	if cluster == nil {
		return catalog
	}
	cluster.Services(ctx)
	if !v.profilesAreHere() {
		catalog = cluster.Profiles(ctx)
	}
	cluster.Sandboxes(ctx, catalog)
	inherit := func(into *string, flag, variable string) {
		if !v.given(flag, variable) {
			*into = cmp.Or(cluster.WorkerSetting(variable), *into)
		}
	}
	inherit(&v.temporal.Namespace, "temporal-namespace", "LULLWAKE_TEMPORAL_NAMESPACE")
	inherit(&v.taskQueue, "task-queue", "LULLWAKE_TASK_QUEUE")
	return catalog
}

func (v *visit) examineNATS(ctx context.Context, catalog *catalog.Catalog) {
	if v.server.NATS == nil {
		v.unaddressed(partNATS, "--nats-url", nats.DefaultPort)
		return
	}
	var tenants []string
	if catalog != nil {
		tenants = catalog.Tenants()
	}
	err := v.server.operate(ctx, func(ctx context.Context, conn *nats.Conn) error {
		v.NATS(ctx, conn, tenants, v.reportOn(partNATS))
		if catalog != nil {
			v.Spares(ctx, conn, catalog, v.reportOn(partNATS))
		}
		v.Snapshots(ctx, conn, catalog, v.reportOn(partNATS))
		return nil
	})
	if err != nil {
		message, fix, _ := strings.Cut(err.Error(), "\n")
		v.unconnected(partNATS, message, cmp.Or(fix, "Give doctor the --nats-* settings of the services."))
	}
}

func (v *visit) unaddressed(part, flag string, port int) {
	fix := "Give " + flag + "."
	if v.Namespace != "" {
		fix += fmt.Sprintf(" For one in the cluster that is 127.0.0.1:%d, while this runs:\nkubectl -n %s port-forward service/%s %[1]d", port, v.Namespace, part)
	}
	v.unconnected(part, "not checked: there is no address for it", fix)
}

func (v *visit) unconnected(part, message, fix string) {
	v.reportOn(part)(doctor.Finding{Check: "connection", Status: doctor.Fail, Message: message, Fix: fix})
}

// A finding is the JSON form of one of doctor's checks.
type finding struct {
	Part string `json:"part"`
	doctor.Finding
}

var statusColours = map[doctor.Status]int{doctor.OK: 32, doctor.Warn: 33, doctor.Fail: 31}

// reportOn prints findings as they come, since a check that fails may take a while.
func (v *visit) reportOn(part string) doctor.Report {
	return func(f doctor.Finding) {
		if n := len(v.findings); n == 0 || v.findings[n-1].Part != part {
			v.sayf("%s\n", part)
		}
		v.findings = append(v.findings, finding{part, f})
		status := v.colour(statusColours[f.Status], fmt.Sprintf("%-4s", f.Status))
		v.sayf("  %s  %s: %s\n", status, printable(strings.TrimSpace(f.Check+" "+f.Subject)), printable(f.Message))
		if f.Fix != "" {
			v.sayf("        Fix: %s\n", strings.ReplaceAll(printableLines(f.Fix), "\n", "\n             "))
		}
	}
}

func (v *visit) sayf(format string, args ...any) {
	if v.format == formatText {
		fmt.Fprintf(v.stdout, format, args...)
	}
}

func (v *visit) conclude() error {
	tally := map[doctor.Status]int{}
	for _, f := range v.findings {
		tally[f.Status]++
	}
	v.sayf("\n%d ok, %d to look into, %d failed.\n", tally[doctor.OK], tally[doctor.Warn], tally[doctor.Fail])
	if v.format == formatJSON {
		if err := v.printJSON(v.findings); err != nil {
			return err
		}
	}
	if tally[doctor.Fail] > 0 {
		return exitCode(exitError)
	}
	return nil
}
