package sessions

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/pkg/sandbox/kube"
	"github.com/lullwake/lullwake/pkg/sandbox/local"
	"github.com/lullwake/lullwake/test/harness"
)

// This file looks at, and interferes with, sandboxes from behind Lullwake's back.

const namespace = catalog.DefaultNamespace

var (
	claims    = schema.GroupVersionResource{Group: "extensions.agents.x-k8s.io", Version: "v1beta1", Resource: "sandboxclaims"}
	sandboxes = schema.GroupVersionResource{Group: "agents.x-k8s.io", Version: "v1beta1", Resource: "sandboxes"}
	pods      = corev1.SchemeGroupVersion.WithResource("pods")
	volumes   = corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")
)

func (p *probe) provider() (provider sandbox.Provider) {
	p.t.Helper()
	var err error
	if harness.OnKubernetes {
		provider, err = kube.New(kube.Config{REST: p.stack.REST, Installation: p.stack.Installation, Namespaces: []string{namespace}})
	} else {
		provider, err = local.New(local.Config{Dir: p.stack.LocalDir, Runner: []string{harness.Binary(p.t, "lullwake-runner")}})
	}
	require.NoError(p.t, err)
	return provider
}

// ref names the sandbox of the session's first life.
func (p *probe) ref() sandbox.Ref {
	return sandbox.Ref{Tenant: p.Tenant, Session: p.Address.Session, Incarnation: 1, Namespace: namespace}
}

func (p *probe) awaitSandbox(what string, accept func(sandbox.Status) bool) (status sandbox.Status) {
	p.t.Helper()
	provider := p.provider()
	p.Await(what, func() bool {
		var err error
		status, err = provider.Get(p.t.Context(), p.ref())
		require.NoError(p.t, err)
		return accept(status)
	})
	return status
}

func (p *probe) awaitSandboxPhase(phase sandbox.Phase) sandbox.Status {
	p.t.Helper()
	return p.awaitSandbox("a sandbox that is "+string(phase), func(s sandbox.Status) bool { return s.Phase == phase })
}

func (p *probe) core() *typedcore.CoreV1Client {
	return typedcore.NewForConfigOrDie(p.stack.REST)
}

func (p *probe) objects(resource schema.GroupVersionResource) dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(p.stack.REST).Resource(resource).Namespace(namespace)
}

func (p *probe) exists(resource schema.GroupVersionResource, name string) bool {
	p.t.Helper()
	_, err := p.objects(resource).Get(p.t.Context(), name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		require.NoError(p.t, err)
	}
	return err == nil
}

// sandboxCount counts the claims, or the local folders, that carry the session's name.
func (p *probe) sandboxCount() (count int) {
	p.t.Helper()
	if harness.OnKubernetes {
		list, err := p.objects(claims).List(p.t.Context(), metav1.ListOptions{LabelSelector: harness.InstallationLabel + "=" + p.stack.Installation})
		require.NoError(p.t, err)
		for _, claim := range list.Items {
			if claim.GetAnnotations()["lullwake.dev/session"] == p.Address.Session {
				count++
			}
		}
		return count
	}
	folders, err := filepath.Glob(filepath.Join(p.stack.LocalDir, "sandboxes", "*", "*.json"))
	require.NoError(p.t, err)
	for _, path := range folders {
		// Another test's may go while this one looks.
		if state, _ := os.ReadFile(path); bytes.Contains(state, []byte(`"`+p.Address.Session+`"`)) {
			count++
		}
	}
	return count
}

// requireNothingLeft checks that the sandbox with this name is gone, with all its parts.
func (p *probe) requireNothingLeft(name string) {
	p.t.Helper()
	require.Zero(p.t, p.sandboxCount())
	if harness.OnKubernetes {
		require.False(p.t, p.exists(sandboxes, name), "the Sandbox")
		require.False(p.t, p.exists(pods, name), "the pod")
		require.False(p.t, p.exists(volumes, "workspace-"+name), "the PVC")
	} else {
		require.NoDirExists(p.t, filepath.Join(p.stack.LocalDir, "sandboxes", name))
	}
}

// sluggish makes local sandboxes behave more like pods: they take a moment to start, and five
// seconds to stop if their workspace has a file named linger.
func sluggish(t *testing.T) harness.Option {
	if harness.OnKubernetes {
		return harness.WithFlags(harness.Worker)
	}
	wrapper := filepath.Join(t.TempDir(), "runner")
	script := fmt.Sprintf(`#!/bin/sh
sleep 1
%q "$@" &
trap 'kill $!' TERM
wait $! || wait $!
while [ -e "$3/workspace/linger" ]; do sleep 0.1; done
`, harness.Binary(t, "lullwake-runner"))
	require.NoError(t, os.WriteFile(wrapper, []byte(script), 0o700))
	return harness.WithFlags(harness.Worker, "--local-runner", wrapper)
}

// linger keeps the current pod from going away until release is called. A local sandbox has to
// be sluggish, and goes after five seconds by itself.
func (p *probe) linger() (release func()) {
	p.t.Helper()
	if !harness.OnKubernetes {
		p.Run("touch linger")
		return func() {}
	}
	name := p.lastState().Sandbox
	setFinalizers := func(list string) error {
		_, err := p.objects(pods).Patch(context.Background(), name, types.MergePatchType,
			[]byte(`{"metadata":{"finalizers":`+list+`}}`), metav1.PatchOptions{})
		return err
	}
	require.NoError(p.t, setFinalizers(`["test.lullwake.dev/linger"]`))
	p.t.Cleanup(func() { _ = setFinalizers("null") })
	return func() { require.NoError(p.t, setFinalizers("null")) }
}

func (p *probe) runnerPID() int {
	p.t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(p.Run("echo $PPID")))
	require.NoError(p.t, err)
	return pid
}

// losePod takes the sandbox's pod away without warning Lullwake.
func (p *probe) losePod(runnerPID int) {
	p.t.Helper()
	if harness.OnKubernetes {
		require.NoError(p.t, p.objects(pods).Delete(p.t.Context(), p.lastState().Sandbox, metav1.DeleteOptions{}))
	} else {
		require.NoError(p.t, syscall.Kill(runnerPID, syscall.SIGKILL))
	}
}
