//go:build cluster

package sessions

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/internal/direct"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestWarmPoolServesOneSessionWithEachMember(t *testing.T) {
	t.Parallel()
	ns := harness.DefaultNamespace(t)
	empty, full := harness.UniqueName(), ns.NewPool(1)
	ns.AddPool(empty, full, 0, claimapi.RecreateSandboxWarmPoolUpdateStrategyType)
	tenant := addPoolTenant(t, ns, fmt.Sprintf("pool: [%s, no-such-pool, %s]", empty, full))

	var used []string
	for range 2 {
		member := ns.AwaitMembers(full, 1)[0]
		require.NotContains(t, used, member)
		used = append(used, member)

		p := tenant.session()
		p.OK(p.Send(&events.SessionOpen{Env: map[string]string{"GREETING": "hi"}}))
		require.Equal(t, "hi\n", p.Run(`ls; echo $GREETING; touch file`), "the workspace is empty")
		require.Equal(t, events.LaunchWarm, p.firstLaunch().Launch)
		require.Equal(t, member, p.firstLaunch().Sandbox)
		p.OK(p.Send(&events.SessionClose{}))
		p.AwaitState(events.StateClosed)
		p.requireNothingLeft(member)
	}
}

func TestEmptyWarmPoolStartsColdWithLabelsAndExpiry(t *testing.T) {
	t.Parallel()
	ns := harness.DefaultNamespace(t)
	tenant := addPoolTenant(t, ns, "{maxLifetime: 5h, shutdownPolicy: Retain, pool: "+ns.NewPool(0)+"}")
	p := tenant.session()
	awaitLabels := func(team string) {
		t.Helper()
		want := map[string]string{
			"lullwake.sandbox.users.io/tenant":      p.Tenant,
			"lullwake.sandbox.users.io/session":     p.Address.Session,
			"label.lullwake.sandbox.users.io/team":  team,
			"label.lullwake.sandbox.users.io/first": "kept",
		}
		var labels map[string]string
		p.Await("the pod's label "+team, func() bool {
			pod, err := ns.Core.Pods(ns.Name).Get(t.Context(), p.firstLaunch().Sandbox, metav1.GetOptions{})
			require.NoError(t, err)
			labels = pod.Labels
			return labels["label.lullwake.sandbox.users.io/team"] == team
		})
		require.Subset(t, labels, want)
		require.Subset(t, tenant.claim(p).Labels, want)
	}

	p.OK(p.Send(&events.SessionOpen{Labels: map[string]string{
		"team": "blue", "first": "kept", "lullwake.sandbox.users.io/tenant": "someone else, in words",
	}}))
	require.Equal(t, events.LaunchCold, p.firstLaunch().Launch)
	awaitLabels("blue")
	tenant.awaitExpiryAfter(p, 5*time.Hour)
	require.Equal(t, claimapi.ShutdownPolicyRetain, tenant.claim(p).Spec.Lifecycle.ShutdownPolicy)

	p.OK(p.Send(&events.SessionOpen{Labels: map[string]string{"team": "red"}, MaxLifetime: duration(10 * time.Hour)}))
	awaitLabels("red")
	tenant.awaitExpiryAfter(p, 10*time.Hour)

	p.OK(p.Send(&events.SessionSuspend{}))
	p.AwaitState(events.StateSuspended)
	p.OK(p.Send(&events.SessionOpen{Labels: map[string]string{"team": "green"}, MaxLifetime: duration(20 * time.Hour)}))
	tenant.awaitExpiryAfter(p, 20*time.Hour)
	require.Equal(t, "starting awake suspending suspended", p.states(), "no change cost a pod")

	p.Run("true")
	awaitLabels("green")
	p.OK(p.Send(&events.SessionOpen{MaxLifetime: duration(0)}))
	p.Await("a claim with no expiry", func() bool { return tenant.claim(p).Spec.Lifecycle == nil })
}

func withVersion(template *harness.Template) {
	container := harness.SandboxContainer(template)
	container.Env = append(container.Env, corev1.EnvVar{Name: "VERSION", Value: "new"})
}

func TestWarmPoolFollowsItsTemplate(t *testing.T) {
	t.Parallel()
	ns := harness.DefaultNamespace(t)
	pool := ns.NewPool(1)
	p := addPoolTenant(t, ns, "pool: "+pool).session()
	old := ns.AwaitMembers(pool, 1)[0]
	ns.EditTemplate(pool, withVersion)
	p.Await("the end of the old member", func() bool { return !p.exists(sandboxes, old) })
	member := ns.AwaitMembers(pool, 1)[0]
	require.Equal(t, "new\n", p.Run("echo $VERSION"))
	require.Equal(t, member, p.firstLaunch().Sandbox)
}

// spoilMembers has a script run before the runner starts, in pooled sandboxes alone.
func spoilMembers(script string) func(*harness.Template) {
	return func(template *harness.Template) {
		withVersion(template)
		harness.WithInitContainer(template)
		// A direct connection would pass the script by.
		container := harness.SandboxContainer(template)
		container.Env = slices.DeleteFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == direct.PortVariable })
		pod := &template.Spec.PodTemplate.Spec
		pod.TerminationGracePeriodSeconds = new(int64(1)) // What stands in for the runner may ignore SIGTERM.
		spoiler := *container.DeepCopy()
		spoiler.Name = "spoiler"
		spoiler.Command = []string{"sh", "-ec", "case `hostname` in lw-*) exit;; esac; cd /lullwake; mv lullwake-runner real\n" +
			"cat > lullwake-runner <<'END'\n#!/bin/sh\n" + script + "\nEND\nchmod +x lullwake-runner"}
		pod.InitContainers = append(pod.InitContainers, spoiler)
	}
}

func TestWarmPoolBindCheck(t *testing.T) {
	t.Parallel()
	unchanged := func(*harness.Template) {}
	for name, test := range map[string]struct {
		before, after func(*harness.Template)
		cause         string
	}{
		"stale member":  {unchanged, withVersion, "an earlier version of the template"},
		"silent runner": {spoilMembers(`[ $1 = serve ] && exec sleep inf; exec /lullwake/real "$@"`), unchanged, "reach the runner"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns, pool := harness.DefaultNamespace(t), harness.UniqueName()
			ns.AddTemplate(pool, test.before)
			ns.AddPool(pool, pool, 1, claimapi.OnReplenishSandboxWarmPoolUpdateStrategyType)
			tenant := addPoolTenant(t, ns, "{tools: {terminals: deny}, pool: "+pool+"}")
			member := ns.AwaitMembers(pool, 1)[0]
			ns.EditTemplate(pool, test.after)

			p := tenant.session()
			require.Equal(t, "new\n", p.Run("echo $VERSION"))
			require.Equal(t, events.LaunchCold, p.firstLaunch().Launch)
			require.Equal(t, "starting awake", p.states())
			p.requireWorkerLogged(test.cause)
			require.Equal(t, p.firstLaunch().Sandbox, tenant.claim(p).Name)
			p.Await("the end of the member", func() bool { return !p.exists(sandboxes, member) })
		})
	}
}

func TestWarmPoolMemberIsNotBlamedForADeniedCall(t *testing.T) {
	t.Parallel()
	ns := harness.DefaultNamespace(t)
	pool := ns.NewPool(1)
	user, allowAllBut := newUser(t, harness.Cluster(t))
	allowAllBut("pods/exec", "get", "create")
	stack := harness.Start(t, harness.NewAPIProxy(t, user).Option(), harness.WithConfig("profiles: {default: {pool: "+pool+"}}"))
	ns.AwaitMembers(pool, 1)

	p := newProbe(t, stack)
	require.Contains(t, p.requireResult(p.Exec("true"), events.OutcomeRejected, events.ReasonStartFailed).Message, `resource "pods/exec"`)
	require.NotContains(t, stack.Worker.Log(), "bind check")
}

func TestWarmPoolIsPassedOverForContainerEnv(t *testing.T) {
	t.Parallel()
	ns := harness.DefaultNamespace(t)
	pool := ns.NewPool(1, withVersion, func(template *harness.Template) {
		template.Spec.EnvVarsInjectionPolicy = claimapi.EnvVarsInjectionPolicyOverrides
		pod := &template.Spec.PodTemplate.Spec
		helper := *harness.SandboxContainer(template).DeepCopy()
		helper.Name, helper.Command = "helper", []string{"sh", "-c", `trap exit TERM; echo "$WHO" > /lullwake/helper; sleep inf & wait`}
		// agent-sandbox's default is the first container, and Lullwake's is the profile's.
		pod.Containers = slices.Insert(pod.Containers, 0, helper)
	})
	p := addPoolTenant(t, ns, "pool: "+pool).session()
	member := ns.AwaitMembers(pool, 1)
	p.OK(p.Send(&events.SessionOpen{ContainerEnv: []events.ContainerVariable{
		{Name: "VERSION", Value: "$(LULLWAKE_POD_UID)"}, {Name: "WHO", Value: "helper", ContainerName: "helper"},
	}}))
	require.Equal(t, "$(LULLWAKE_POD_UID),\nhelper\n", p.Run(`echo "$VERSION,$WHO"; until grep . /lullwake/helper; do sleep 0.1; done`))
	require.Equal(t, events.LaunchCold, p.firstLaunch().Launch)
	require.Equal(t, member, ns.AwaitMembers(pool, 1))
}

func TestWarmPoolTemplateRefusesAtOnce(t *testing.T) {
	t.Parallel()
	ns := harness.DefaultNamespace(t)
	// A refusal that waited for the deadline would outlast the test's patience.
	strict := addPoolTenant(t, ns, "{startTimeout: 1h, pool: "+ns.NewPool(0)+"}")
	lenient := addPoolTenant(t, ns, "{startTimeout: 1h, pool: "+ns.NewPool(0, withVersion, func(template *harness.Template) {
		template.Spec.EnvVarsInjectionPolicy = claimapi.EnvVarsInjectionPolicyAllowed
		template.Spec.VolumeClaimTemplatesPolicy = claimapi.VolumeClaimTemplatesPolicyAllowed
	})+"}")
	variable := func(name, container string) *events.SessionOpen {
		return &events.SessionOpen{ContainerEnv: []events.ContainerVariable{{Name: name, Value: "x", ContainerName: container}}}
	}
	volume := func(name string) *events.SessionOpen {
		return &events.SessionOpen{Volumes: []events.Volume{{Name: name, Size: "1Gi"}}}
	}
	var p *probe
	for _, test := range []struct {
		tenant poolTenant
		open   *events.SessionOpen
		words  string
	}{
		{strict, variable("A", ""), "environment variable injection is not allowed by the template policy"},
		{strict, volume("data"), "volume claim templates are disallowed by the template"},
		{lenient, variable("VERSION", ""), `override is not allowed by the template policy for variable "VERSION"`},
		{lenient, variable("A", "misspelt"), `target container "misspelt" not found`},
		{lenient, variable("LULLWAKE_HARNESS", ""), "containerEnv cannot set LULLWAKE_HARNESS"},
		{lenient, volume("runner"), `volume "runner" holds the runner`},
		{lenient, volume("data"), `mounts no volume named "data"`},
		{lenient, volume("workspace"), `cannot override template volume "workspace"`},
	} {
		p = test.tenant.session()
		result := p.requireResult(p.Send(test.open), events.OutcomeRejected, events.ReasonStartFailed)
		require.Contains(t, result.Message, test.words)
	}

	p.OK(p.Send(variable("A", "")))
	require.Equal(t, "x\n", p.Run("echo $A"), "a session that was refused may ask for something else")
}

func TestWarmPoolDoubleClaim(t *testing.T) {
	t.Parallel()
	ns := harness.DefaultNamespace(t)
	pool := ns.NewPool(2)
	tenant := addPoolTenant(t, ns, "{startTimeout: 10m, pool: "+pool+"}")
	members := ns.AwaitMembers(pool, 2)

	sessions := make([]*probe, 10)
	for i := range sessions {
		sessions[i] = tenant.session()
		for range 2 {
			sessions[i].SendAs("first", &events.Exec{Command: shell("echo x >> file")}, nil)
		}
	}
	var names []string
	for _, p := range sessions {
		p.OK("first")
		require.Equal(t, "x\n", p.Run("cat file"))
		name := tenant.claim(p).Status.SandboxStatus.Name
		require.Equal(t, name, p.firstLaunch().Sandbox)
		require.NotContains(t, names, name)
		names = append(names, name)
	}
	require.Subset(t, names, members)
}

func TestWarmPoolInANamespaceAddedByReload(t *testing.T) {
	t.Parallel()
	ns := harness.NewNamespace(t)
	pool := ns.NewPool(1)
	p := addPoolTenant(t, ns, "pool: "+pool).session()
	member := ns.AwaitMembers(pool, 1)[0]
	p.Run("true")
	require.Equal(t, member, p.firstLaunch().Sandbox)
	p.OK(p.Send(&events.SessionSuspend{}))
	p.AwaitState(events.StateSuspended)

	// Only the watcher can tell a sleeper of this.
	require.NoError(t, ns.Agents.Sandboxes(ns.Name).Delete(t.Context(), member, metav1.DeleteOptions{}))
	require.Equal(t, "workspace_lost", p.AwaitState(events.StateClosed).Reason)
}
