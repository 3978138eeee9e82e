package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A bundle is a set of packages from one source, installed in its own folder.
type bundle struct {
	name     string
	packages []string
	install  func(ctx context.Context, dir string, packages []string) error
}

const (
	agentSandboxVersion = "v1.0.13"
	temporalCLIVersion  = "1.7.0"
)

var (
	busyboxBundle = bundle{"busybox", []string{"busybox-static"}, unpackDebian}
	systemBundle  = bundle{"system", []string{
		"conntrack", "containerd", "containernetworking-plugins", "etcd-server",
		"iproute2", "ipset", "iptables", "nftables", "runc",
	}, unpackSystem}
	kubernetesBundle = bundle{"kubernetes", []string{
		"kubernetes-client=1.34.3", "kubernetes-node=1.34.3", "kubernetes-server=1.34.3",
	}, installConda}
	agentSandboxBundle = bundle{"agent-sandbox", []string{
		"sigs.k8s.io/agent-sandbox/cmd/agent-sandbox-controller@" + agentSandboxVersion,
	}, installAgentSandbox}
	kubeRouterBundle = bundle{"kube-router", []string{
		"github.com/cloudnativelabs/kube-router/v2/cmd/kube-router@v2.1.0",
	}, installGo}
	// The node does not need it, so it is installed when a test first does.
	temporalBundle = bundle{"temporal-cli", []string{"temporalio-cli=" + temporalCLIVersion}, installConda}

	allBundles = []bundle{busyboxBundle, systemBundle, kubernetesBundle, agentSandboxBundle, kubeRouterBundle}
)

// A toolbox is the folder that holds the installed bundles.
type toolbox string

func userToolbox() (toolbox, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("finding a folder for the cluster's programs: %w", err)
	}
	return toolbox(filepath.Join(cache, "lullwake", "cluster")), nil
}

// path names a file of b. The folder follows the package list, so a changed
// version is installed afresh.
func (t toolbox) path(b bundle, file string) string {
	sum := sha256.Sum256([]byte(strings.Join(b.packages, " ")))
	return filepath.Join(string(t), fmt.Sprintf("%s-%x", b.name, sum[:4]), file)
}

// ensure installs the bundles that are missing or were interrupted.
func (t toolbox) ensure(ctx context.Context, bundles ...bundle) error {
	for _, b := range bundles {
		dir, marker := t.path(b, ""), t.path(b, ".complete")
		if _, err := os.Stat(marker); err == nil {
			continue
		}
		log.Printf("installing %s in %s", strings.Join(b.packages, ", "), dir)
		if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(filepath.Dir(dir), 0o755)); err != nil {
			return err
		}
		if err := b.install(ctx, dir, b.packages); err != nil {
			return fmt.Errorf("installing %s: %w", b.name, err)
		}
		if err := os.WriteFile(marker, nil, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// env makes programs find one another and their libraries in the toolbox.
func (t toolbox) env() []string {
	var path []string
	for _, b := range allBundles {
		path = append(path, t.path(b, "bin"), t.path(b, "usr/bin"), t.path(b, "sbin"), t.path(b, "usr/sbin"))
	}
	path = append(path, "/usr/bin", "/usr/sbin", "/bin", "/sbin")
	return []string{
		"PATH=" + strings.Join(path, ":"),
		"LD_LIBRARY_PATH=" + t.matching(systemBundle, "lib/*-linux-gnu", "usr/lib/*-linux-gnu"),
		"XTABLES_LIBDIR=" + t.matching(systemBundle, "usr/lib/*-linux-gnu/xtables"),
	}
}

// matching returns the files of b that match a pattern, joined as a search path.
func (t toolbox) matching(b bundle, patterns ...string) string {
	var files []string
	for _, pattern := range patterns {
		found, _ := filepath.Glob(t.path(b, pattern)) // the patterns are well formed
		files = append(files, found...)
	}
	return strings.Join(files, ":")
}

// unpackDebian extracts packages, and those dependencies that the machine
// lacks, without installing them: an installation would start etcd and
// containerd as services, and could remove Docker's containerd.
func unpackDebian(ctx context.Context, dir string, packages []string) error {
	return unpackDebianWith(ctx, dir, packages)
}

// unpackDebianWith gives apt-get further options.
func unpackDebianWith(ctx context.Context, dir string, packages []string, options ...string) error {
	if _, err := exec.LookPath("apt-get"); err != nil {
		return fmt.Errorf("%s must come from Debian's packages: %w", strings.Join(packages, ", "), err)
	}
	apt := filepath.Join(dir, ".apt")
	lists, archives := filepath.Join(apt, "lists"), filepath.Join(apt, "archives")
	for _, d := range []string{lists, archives} {
		if err := os.MkdirAll(filepath.Join(d, "partial"), 0o755); err != nil {
			return err
		}
	}
	aptGet := func(args ...string) error {
		return run(command(ctx, nil, "apt-get", append([]string{
			"--quiet", "--yes", "-o", "Debug::NoLocking=true",
			"-o", "Dir::State::Lists=" + lists, "-o", "Dir::Cache=" + apt, "-o", "Dir::Cache::Archives=" + archives,
		}, slices.Concat(options, args)...)...))
	}
	if err := aptGet("update"); err != nil {
		return err
	}
	if err := aptGet(append([]string{"install", "--download-only", "--reinstall", "--no-install-recommends"}, packages...)...); err != nil {
		return err
	}
	for _, name := range packages {
		if found, _ := filepath.Glob(filepath.Join(archives, name+"_*.deb")); len(found) == 0 {
			return fmt.Errorf("apt-get downloaded no package named %s", name)
		}
	}
	debs, err := filepath.Glob(filepath.Join(archives, "*.deb"))
	if err != nil {
		return err
	}
	for _, deb := range debs {
		if err := run(command(ctx, nil, "dpkg-deb", "--extract", deb, dir)); err != nil {
			return err
		}
	}
	return os.RemoveAll(apt)
}

// unpackSystem also makes the links that installing iptables would have made.
func unpackSystem(ctx context.Context, dir string, packages []string) error {
	if err := unpackDebian(ctx, dir, packages); err != nil {
		return err
	}
	for _, family := range []string{"iptables", "ip6tables"} {
		for _, suffix := range []string{"", "-save", "-restore"} {
			if err := os.Symlink("xtables-nft-multi", filepath.Join(dir, "usr/sbin", family+suffix)); err != nil {
				return err
			}
		}
	}
	return nil
}

func installConda(ctx context.Context, dir string, packages []string) error {
	if _, err := exec.LookPath("micromamba"); err != nil {
		return fmt.Errorf("install micromamba, which fetches Kubernetes from conda-forge: %w", err)
	}
	return run(command(ctx, nil, "micromamba", append([]string{
		"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge",
	}, packages...)...))
}

func installGo(ctx context.Context, dir string, packages []string) error {
	env := []string{"GOBIN=" + filepath.Join(dir, "bin"), "CGO_ENABLED=0"}
	return run(command(ctx, env, "go", append([]string{"install"}, packages...)...))
}

// installAgentSandbox keeps the CRDs beside the controller built for them.
func installAgentSandbox(ctx context.Context, dir string, packages []string) error {
	if err := installGo(ctx, dir, packages); err != nil {
		return err
	}
	download := command(ctx, []string{"GOWORK=off"}, "go", "mod", "download", "-json", "sigs.k8s.io/agent-sandbox@"+agentSandboxVersion)
	download.Dir = dir // outside any module, so that no go.sum changes
	out, err := output(download)
	if err != nil {
		return err
	}
	var module struct{ Dir string }
	if err := json.Unmarshal([]byte(out), &module); err != nil {
		return fmt.Errorf("reading the answer of go mod download: %w", err)
	}
	return os.CopyFS(filepath.Join(dir, "crds"), os.DirFS(filepath.Join(module.Dir, "k8s", "crds")))
}
