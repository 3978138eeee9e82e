// Package provider makes the sandbox provider that a service's settings ask for.
// It is apart from package service so that only its users link client-go.
package provider

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/rs/zerolog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/internal/telemetry"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/pkg/sandbox/kube"
	"github.com/lullwake/lullwake/pkg/sandbox/local"
)

// The kinds of provider.
const (
	Local      = "local"
	Kubernetes = "kubernetes"
)

// Settings say where sandboxes run. The worker and the watcher must agree on them.
type Settings struct {
	Kind string
	// ConfigFile is the file of tenants and profiles, if any.
	ConfigFile string

	// LocalDir and Runner are for the local provider.
	LocalDir string
	Runner   []string

	// Kubeconfig, if empty, is found as kubectl would, or else is the pod's service account.
	Kubeconfig   string
	Installation string

	// CheckCluster is set once a provider has been made for a cluster.
	CheckCluster service.Check
}

// ClusterFlags declares the flags for a service that runs no sandboxes itself.
func ClusterFlags(f *service.Flags) *Settings {
	s := &Settings{Kind: Kubernetes, Installation: "default", Runner: []string{""}}
	f.Var(service.Choice(&s.Kind, Local, Kubernetes), "provider", "where sandboxes run")
	f.StringVar(&s.ConfigFile, "config", "", "the YAML file of tenants and profiles")
	f.StringVar(&s.Kubeconfig, "kubeconfig", "", "a kubeconfig file (default: $KUBECONFIG, ~/.kube/config, then the pod's service account)")
	f.Required(&s.Installation, "installation", "keeps these sandboxes apart from those of other installations in the cluster")
	return s
}

// Flags declares the flags that fill a Settings.
func Flags(f *service.Flags) *Settings {
	s := ClusterFlags(f)
	f.StringVar(&s.LocalDir, "local-dir", "", "the folder of the local provider's sandboxes")
	f.StringVar(&s.Runner[0], "local-runner", "", "the local provider's runner (default: lullwake-runner beside this program)")
	f.Check(func() error {
		if s.Kind == Local && s.LocalDir == "" {
			return fmt.Errorf("the local provider needs %s", service.Setting("local-dir"))
		}
		if s.Kind != Local || s.Runner[0] != "" {
			return nil
		}
		self, err := os.Executable()
		s.Runner[0] = filepath.Join(filepath.Dir(self), "lullwake-runner")
		return err
	})
	return s
}

// Open reads the catalog, with base as its defaults, makes the provider and waits for its cluster.
// The catalog follows its file until ctx ends.
func (s *Settings) Open(ctx context.Context, base catalog.Profile) (sandbox.Provider, *catalog.Catalog, error) {
	catalog, err := catalog.Load(s.ConfigFile, base)
	if err != nil {
		return nil, nil, err
	}
	provider, err := s.New(ctx, catalog)
	if err != nil {
		return nil, nil, err
	}
	go catalog.Follow(ctx)
	return provider, catalog, s.Await(ctx)
}

// New makes the provider for the tenants of catalog, as they change until ctx ends.
func (s *Settings) New(ctx context.Context, catalog *catalog.Catalog) (sandbox.Provider, error) {
	if s.Kind == Local {
		return local.New(local.Config{Dir: s.LocalDir, Runner: s.Runner})
	}
	cluster, err := s.REST(ctx)
	if err != nil {
		return nil, err
	}
	provider, err := kube.New(kube.Config{REST: cluster, Installation: s.Installation})
	if err != nil {
		return nil, err
	}
	core, err := coreclient.NewForConfig(cluster)
	if err != nil {
		return nil, err
	}
	s.CheckCluster = func(ctx context.Context) error {
		return core.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	}
	service.DependOn(ctx, "Kubernetes", s.CheckCluster)
	go followNamespaces(ctx, catalog, provider)
	return provider, nil
}

const probeTimeout = 10 * time.Second

// Await waits until the cluster, if there is one, answers.
func (s *Settings) Await(ctx context.Context) error {
	if s.Kind == Local {
		return nil
	}
	core, host, err := s.Core(ctx)
	if err != nil {
		return err
	}
	return service.WaitFor(ctx, "Kubernetes", host, func() error {
		err := core.RESTClient().Get().AbsPath("/version").Timeout(probeTimeout).Do(ctx).Error()
		if apierrors.IsForbidden(err) {
			return nil
		}
		return err
	})
}

// REST finds the cluster, and sends client-go's log to that of ctx.
func (s *Settings) REST(ctx context.Context) (*rest.Config, error) {
	klog.SetSlogLogger(telemetry.Library(*zerolog.Ctx(ctx), "client-go"))
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = s.Kubeconfig
	cluster, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("found no Kubernetes cluster to use: set KUBECONFIG to a kubeconfig file, or use --provider local")
	}
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	return cluster, nil
}

// Core returns a client of the cluster's core API, and the address of that.
func (s *Settings) Core(ctx context.Context) (core *coreclient.CoreV1Client, host string, err error) {
	cluster, err := s.REST(ctx)
	if err != nil {
		return nil, "", err
	}
	core, err = coreclient.NewForConfig(cluster)
	return core, cluster.Host, err
}

func followNamespaces(ctx context.Context, catalog *catalog.Catalog, provider *kube.Provider) {
	for {
		changed := catalog.Changed()
		provider.SetNamespaces(catalog.Namespaces())
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
	}
}
