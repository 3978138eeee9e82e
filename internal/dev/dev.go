// Package dev runs a whole Lullwake on one machine: NATS and the services in this process,
// Temporal as its child, and all their state in one folder.
package dev

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"github.com/spf13/pflag"
	"go.temporal.io/sdk/client"

	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/dev/connection"
	"github.com/lullwake/lullwake/internal/dev/ports"
	"github.com/lullwake/lullwake/internal/dev/temporal"
	"github.com/lullwake/lullwake/internal/service/provider"
	"github.com/lullwake/lullwake/internal/telemetry"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/pkg/sandbox/local"
	"github.com/lullwake/lullwake/services/gateway"
)

const (
	clusterTimeout = 15 * time.Second
	runnersTimeout = 30 * time.Second
	// heartbeatTimeout is short, as nobody pays for this Temporal's heartbeats.
	heartbeatTimeout = 10 * time.Second
)

const noRecordOfConfig = `This folder is from a release that did not remember --config, so no profile file and NO TOOL POLICY applies.
If you used to give one, stop now and start once with it. If not, start once with --forget config.

`

// Options are the flags of lullwake dev.
type Options struct {
	Dir string
	// IdleTimeout and DozeFor are those of profiles that name none.
	IdleTimeout, DozeFor time.Duration
	ConfigFile           string
	// Provider is provider.Local or provider.Kubernetes.
	Provider string
	// NATSPort and HTTPPort are picked freely when zero.
	NATSPort, HTTPPort int
	CORSOrigins        gateway.Origins
	FrameOrigins       gateway.Origins
	// ProxyListen is the egress proxy's address, a port on loopback when empty. ProxyURL is the
	// proxy as sandboxes see it, which the local provider can do without.
	ProxyListen string
	ProxyURL    url.URL
	// SnapshotURL names the store of snapshots, which is in Dir when it is empty.
	SnapshotURL string
	// Remembered are the flags that fill the fields above, but for Dir. The folder keeps each that is
	// given, and supplies it to later runs until it is named in Forget.
	Remembered *pflag.FlagSet
	Forget     []string
	// Out takes the few lines meant for a person. Logs go to a file in Dir.
	Out io.Writer
}

// Run serves until ctx ends, and then stops everything that it started.
func Run(ctx context.Context, o *Options) error {
	folder, err := openFolder(ctx, o.Dir)
	if err != nil {
		return err
	}
	defer folder.close()
	settings, err := folder.recall(o)
	if err != nil {
		return err
	}
	if o.ProxyURL.Host != "" && o.ProxyListen == "" {
		return settings.blame("proxy-url", errors.New("--proxy-url needs --proxy-listen, the address that it leads to"))
	}
	base := catalog.DefaultProfile()
	base.IdleTimeout, base.DozeFor = o.IdleTimeout, o.DozeFor
	catalog, err := catalog.Load(o.ConfigFile, base)
	if err != nil {
		return settings.blame(configFlag, err)
	}
	snapshots, err := bucket.Open(cmp.Or(o.SnapshotURL, bucket.FolderURL(folder.path(SnapshotFolder))))
	if err != nil {
		return settings.blame("snapshot-url", fmt.Errorf("--snapshot-url: %w", err))
	}
	if settings.configUnknown {
		fmt.Fprint(o.Out, noRecordOfConfig)
	}
	log, err := folder.createLog()
	if err != nil {
		return err
	}
	defer log.Close()

	d := &dev{Options: *o, folder: folder, settings: settings, log: log, catalog: catalog, bucket: snapshots}
	ctx = telemetry.Setup(log, zerolog.InfoLevel, "").WithContext(ctx)
	flush, err := telemetry.ExportTraces(ctx, "lullwake-dev")
	if err != nil {
		return err
	}
	defer flush()
	err = d.run(ctx)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

type dev struct {
	Options
	folder   *folder
	settings settings
	log      io.Writer
	catalog  *catalog.Catalog
	bucket   bucket.Bucket

	sandboxes sandbox.Provider
	temporal  *temporal.Server
	web       net.Listener
	proxy     net.Listener
	info      connection.Info
	nats      *nats.Conn
	client    client.Client
	// serving is set while every service is ready.
	serving atomic.Bool
}

// run starts what fails fast before Temporal, which may have to be built.
func (d *dev) run(ctx context.Context) error {
	var err error
	if d.sandboxes, err = d.openProvider(ctx); err != nil {
		return err
	}
	if d.web, err = net.Listen("tcp", ports.Address(d.HTTPPort)); err != nil {
		return listenError("HTTP", "--http-port", d.HTTPPort, err)
	}
	defer d.web.Close()
	release, err := d.listenForEgress()
	if err != nil {
		return err
	}
	defer release()
	// Only now that the provider is known to work is the folder bound to it.
	if err := d.folder.save(); err != nil {
		return err
	}
	natsServer, err := startNATS(ctx, d.NATSPort, d.folder.path(natsFolder), d.folder.NATSPassword)
	if err != nil {
		return err
	}
	defer natsServer.stop()
	// A setting that has kept dev from starting is not one to remember.
	if err := d.folder.remember(d.settings); err != nil {
		return err
	}

	d.temporal, err = temporal.Open(ctx, temporal.Config{Dir: d.folder.path(temporalFolder), PreferCLI: true, Progress: d.Out})
	if err != nil {
		return err
	}
	defer d.temporal.Close()
	d.info = connection.Info{
		NATSURL: natsServer.url, HTTPURL: "http://" + d.web.Addr().String(), Token: d.folder.Token,
		TemporalAddress: d.temporal.Address(), Provider: d.Provider, ConfigFile: d.ConfigFile,
	}
	d.info.E2B = d.e2bVariables()
	if files := filepath.SplitList(d.settings.values[kubeconfigSetting]); len(files) == 1 {
		d.info.Kubeconfig = files[0]
	}
	process, err := d.temporal.Start(ctx)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	var supervisor sync.WaitGroup
	defer supervisor.Wait()
	// Temporal outlasts ctx, because the services need it while they stop.
	supervising, stopTemporal := context.WithCancel(context.WithoutCancel(ctx))
	defer stopTemporal()
	supervisor.Go(func() { fail(d.keepRunning(supervising, process)) })

	if err = d.serve(ctx); err == nil || errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
	}
	if stopErr := d.stopRunners(ctx); stopErr != nil {
		return stopErr
	}
	return err
}

func (d *dev) openProvider(ctx context.Context) (sandbox.Provider, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	settings := provider.Settings{
		Kind:         d.Provider,
		LocalDir:     d.folder.path(localFolder),
		Runner:       []string{self, "runner"},
		Installation: d.folder.Installation,
	}
	sandboxes, err := settings.New(ctx, d.catalog)
	if err != nil || d.Provider == provider.Local {
		return sandboxes, err
	}
	// A service would wait for the cluster; a person would rather be told.
	ctx, cancel := context.WithTimeout(ctx, clusterTimeout)
	defer cancel()
	if err := d.keepToCluster(ctx, settings); err != nil {
		return nil, err
	}
	probe := sandbox.Ref{Tenant: "probe", Session: "probe", Namespace: d.catalog.Namespaces()[0]}
	if _, err := sandboxes.Get(ctx, probe); err != nil {
		return nil, fmt.Errorf("cannot use the Kubernetes cluster: %w", err)
	}
	return sandboxes, nil
}

// stopRunners must follow the services' end, or the worker would replace what it stops.
func (d *dev) stopRunners(ctx context.Context) error {
	sandboxes, ok := d.sandboxes.(*local.Provider)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), runnersTimeout)
	defer cancel()
	if err := sandboxes.StopRunners(ctx); err != nil {
		return fmt.Errorf("stop the sandboxes: %w", err)
	}
	return nil
}
