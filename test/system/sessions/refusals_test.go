//go:build cluster

package sessions

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	admissionclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/test/harness"
)

// This file has a cluster that cannot or will not do as it is asked.

// awaitFailure sends commands until one is turned away in the words given.
func (p *probe) awaitFailure(words string) {
	p.t.Helper()
	p.Await("a failure that says "+words, func() bool {
		result := p.Result(p.Exec("true"))
		return result.Reason == events.ReasonStartFailed && strings.Contains(result.Message, words)
	})
	require.Equal(p.t, events.StateFailed, p.lastState().State)
	require.Contains(p.t, p.lastState().Message, words)
}

func (p *probe) awaitRecovery() {
	p.t.Helper()
	p.Await("a command to get through", func() bool { return p.Result(p.Exec("true")).Outcome == events.OutcomeOK })
}

func TestDriftSandboxesThatCannotStart(t *testing.T) {
	t.Parallel()
	common, capped := harness.DefaultNamespace(t), harness.NewNamespace(t)
	quota := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "none"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")}},
	}
	_, err := capped.Core.ResourceQuotas(capped.Name).Create(t.Context(), quota, metav1.CreateOptions{})
	require.NoError(t, err)
	var sound corev1.PodSpec
	noImage := common.NewPool(0, func(template *harness.Template) {
		sound = *template.Spec.PodTemplate.Spec.DeepCopy()
		harness.Installer(template).Image = "localhost/no-such-image:1"
	})
	noNode := common.NewPool(0, func(template *harness.Template) {
		template.Spec.PodTemplate.Spec.NodeSelector = map[string]string{"no-such": "node"}
	})
	mend := func(pool string) func() {
		return func() {
			common.EditTemplate(pool, func(template *harness.Template) { template.Spec.PodTemplate.Spec = sound })
		}
	}
	noPool := harness.UniqueName()
	cases := []struct {
		namespace, pool, words string
		mend                   func()
		p                      *probe
	}{
		{namespace: common.Name, pool: noImage, words: "Image", mend: mend(noImage)},
		{namespace: common.Name, pool: noNode, words: "node affinity/selector", mend: mend(noNode)},
		{namespace: common.Name, pool: noPool, words: noPool, mend: func() { common.AddPool(noPool, "lullwake-default", 0, "Recreate") }},
		{namespace: capped.Name, pool: capped.NewPool(0), words: "exceeded quota", mend: func() {
			require.NoError(t, capped.Core.ResourceQuotas(capped.Name).Delete(t.Context(), quota.Name, metav1.DeleteOptions{}))
		}},
	}
	path := filepath.Join(t.TempDir(), "profiles.yaml")
	configure := func(startTimeout string) {
		tenants, profiles := "tenants:\n", "profiles:\n"
		for _, c := range cases {
			tenants += fmt.Sprintf("  %s: {namespace: %s, profiles: [%[1]s]}\n", c.pool, c.namespace)
			profiles += fmt.Sprintf("  %s: {pool: %[1]s, startTimeout: %s}\n", c.pool, startTimeout)
		}
		require.NoError(t, os.WriteFile(path, []byte(tenants+profiles), 0o600))
	}
	configure("8s")
	stack := harness.Start(t, harness.WithFlags(harness.Worker, "--config", path), harness.WithFlags(harness.Watcher, "--config", path))

	first := make([]string, len(cases))
	for i := range cases {
		cases[i].p = in(t, stack, cases[i].pool, "s")
		first[i] = cases[i].p.Exec("true")
	}
	for i, c := range cases {
		// On a busy machine the cluster may not have had its say in time.
		if !strings.Contains(c.p.requireResult(first[i], events.OutcomeRejected, events.ReasonStartFailed).Message, c.words) {
			c.p.awaitFailure(c.words)
		}
		c.mend()
	}
	configure("3m")
	cases[0].p.Await("the longer deadline", func() bool { return strings.Contains(stack.Worker.Log(), catalog.ReloadedMessage) })
	for i, c := range cases {
		first[i] = c.p.Exec("true")
	}
	for i, c := range cases {
		c.p.OK(first[i])
	}
}

func TestCannotDelete(t *testing.T) {
	t.Parallel()
	pool := harness.DefaultNamespace(t).NewPool(0, func(template *harness.Template) {
		harness.Installer(template).Image = "localhost/no-such-image:1"
	})
	stack := harness.Start(t, harness.WithConfig("{tenants: {default: {quota: {open: 2, awake: 1}}}, profiles: {default: {pool: "+pool+"}}}"))
	forced, expiring := newProbe(t, stack), newProbe(t, stack)
	waiting := forced.Exec("true")
	stuck := forced.awaitSandbox("a pod that does not start", func(s sandbox.Status) bool { return s.PodUID != "" })
	forced.closeByForce()
	forced.requireResult(waiting, events.OutcomeRejected, events.ReasonSessionClosed)
	forced.requireNothingLeft(stuck.Name)
	require.Zero(t, forced.tickets())

	opening := expiring.Send(&events.SessionOpen{MaxLifetime: duration(3 * time.Second)})
	expiring.requireResult(opening, events.OutcomeRejected, events.ReasonSessionClosed)
	require.Equal(t, "lifetime", expiring.lastState().Reason)
	require.Zero(t, expiring.sandboxCount())
}

// permissions are those that the provider's documentation asks for.
var permissions = map[string][]string{
	"extensions.agents.x-k8s.io sandboxclaims":    {"get", "list", "watch", "create", "patch", "delete"},
	"extensions.agents.x-k8s.io sandboxwarmpools": {"get", "create"},
	"extensions.agents.x-k8s.io sandboxtemplates": {"get"},
	"agents.x-k8s.io sandboxes":                   {"get", "list", "watch", "patch", "delete"},
	" pods":                                       {"get", "list", "watch"},
	" pods/exec":                                  {"get", "create"},
	" persistentvolumeclaims":                     {"get", "list", "watch"},
	" namespaces":                                 {"get"},
}

// newUser returns a user's name, and a function that gives it all permissions but some verbs
// on the resources that a text lists.
func newUser(t *testing.T, cluster *rest.Config) (name string, allowAllBut func(resource string, verbs ...string)) {
	ns, rbac, name := harness.DefaultNamespace(t), rbacclient.NewForConfigOrDie(cluster), harness.UniqueName()
	role, err := rbac.Roles(namespace).Create(t.Context(), &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	require.NoError(t, err)
	ns.DeleteLater(rbac.Roles(namespace).Delete, name)
	_, err = rbac.RoleBindings(namespace).Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name}, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	ns.DeleteLater(rbac.RoleBindings(namespace).Delete, name)

	return name, func(denied string, deniedVerbs ...string) {
		role.Rules = nil
		for on, verbs := range permissions {
			group, resource, _ := strings.Cut(on, " ")
			verbs = slices.DeleteFunc(slices.Clone(verbs), func(verb string) bool {
				return slices.Contains(strings.Fields(denied), resource) && slices.Contains(deniedVerbs, verb)
			})
			if len(verbs) > 0 {
				role.Rules = append(role.Rules, rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs})
			}
		}
		role, err = rbac.Roles(namespace).Update(t.Context(), role, metav1.UpdateOptions{})
		require.NoError(t, err)
	}
}

func TestDriftDeniedCalls(t *testing.T) {
	t.Parallel()
	user, allowAllBut := newUser(t, harness.Cluster(t))
	allowAllBut("sandboxclaims", "create")
	p := newProbe(t, harness.Start(t, harness.NewAPIProxy(t, user).Option(), harness.WithConfig("profiles: {default: {startTimeout: 12s}}")))
	p.awaitFailure(`cannot create resource "sandboxclaims"`)
	allowAllBut("")
	p.awaitRecovery()
	p.Run("echo kept > f")
	p.OK(p.Send(&events.SessionSuspend{}))

	allowAllBut("sandboxes", "patch")
	p.awaitFailure(`cannot patch resource "sandboxes"`)
	allowAllBut("pods/exec", "get", "create")
	p.awaitFailure(`resource "pods/exec"`)
	allowAllBut("")
	p.awaitRecovery()
	p.OK(p.Send(&events.SessionSuspend{}))

	allowAllBut("sandboxclaims", "patch")
	p.OK(p.Send(&events.SessionOpen{Labels: map[string]string{"team": "search"}}))
	p.awaitRecovery()
	require.Equal(t, "kept\n", p.Run("cat f"))
	p.OK(p.Send(&events.SessionSuspend{}))

	// A session that has failed still gets its new expiry, with no event to prompt it.
	allowAllBut("sandboxes sandboxclaims", "patch")
	p.awaitFailure(`cannot patch resource "sandboxes"`)
	p.terminateWorkflow()
	p.rewriteRecord(func(r *record.Record) { r.MaxLifetime, r.Amended = 10*time.Hour, true })
	p.awaitFailure(`cannot patch resource "sandboxes"`)
	allowAllBut("")
	onDefault(t).awaitExpiryAfter(p, 10*time.Hour)
	p.closeByForce()
	p.requireNothingLeft(p.lastState().Sandbox)
}

func onDefault(t *testing.T) poolTenant { return poolTenant{t: t, ns: harness.DefaultNamespace(t)} }

func TestAPassingDenialCostsNothing(t *testing.T) {
	t.Parallel()
	user, allowAllBut := newUser(t, harness.Cluster(t))
	allowAllBut("")
	api := harness.NewAPIProxy(t, user)
	stack := harness.Start(t, api.Option())
	working, sleeper, waking := newProbe(t, stack), newProbe(t, stack), newProbe(t, stack)
	running := working.block()
	sleeper.OK(sleeper.Send(&events.SessionOpen{MaxLifetime: duration(time.Hour)}))
	sleeper.sleepOn("kept")
	waking.sleepOn("kept")

	allowAllBut("sandboxclaims sandboxes pods/exec", "get", "create", "patch")
	denials := func(p *probe) (count int) {
		for line := range strings.Lines(stack.Worker.Log()) {
			if strings.Contains(line, p.Address.Session) && strings.Contains(line, "forbidden") {
				count++
			}
		}
		return count
	}
	working.Await("the denial to be in force", func() bool {
		api.Down()
		api.Fail(nil)
		return denials(working) > 0
	})
	sleeper.OK(sleeper.Send(&events.SessionOpen{MaxLifetime: duration(20 * time.Hour)}))
	woken := waking.Exec("cat f")
	working.Await("each to be denied again, or to fail", func() bool {
		return min(denials(working), denials(sleeper), denials(waking)) > 1 || len(working.Results(running)) > 0
	})
	allowAllBut("")

	require.Equal(t, "kept", *waking.OK(woken).Stdout)
	onDefault(t).awaitExpiryAfter(sleeper, 20*time.Hour)
	require.Equal(t, "starting awake suspending suspended", sleeper.states())
	working.OK(working.Send(&events.Cancel{ID: running}))
	require.Equal(t, events.OutcomeCancelled, working.Result(running).Outcome)
	require.Equal(t, "starting awake", working.states())
}

func TestTheOldDefaultLifetimeLeavesNoExpiry(t *testing.T) {
	p := onShared(t)
	p.outliveTheOldDefault()
	p.Await("a claim with no expiry", func() bool { return onDefault(t).claim(p).Spec.Lifecycle == nil })
}

func TestDriftRejectedObject(t *testing.T) {
	p := onShared(t)
	ns, admission, name := harness.DefaultNamespace(t), admissionclient.NewForConfigOrDie(p.stack.REST), harness.UniqueName()
	_, err := admission.ValidatingAdmissionPolicies().Create(t.Context(), &admissionv1.ValidatingAdmissionPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: admissionv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &admissionv1.MatchResources{
				ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"lullwake.sandbox.users.io/session": p.Address.Session}},
				ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
					Operations: []admissionv1.OperationType{admissionv1.Create},
					Rule:       admissionv1.Rule{APIGroups: []string{claims.Group}, APIVersions: []string{"*"}, Resources: []string{claims.Resource}},
				}}},
			},
			Validations: []admissionv1.Validation{{Expression: "false", Message: "not on a holiday"}},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	ns.DeleteLater(admission.ValidatingAdmissionPolicies().Delete, name)
	bindings := admission.ValidatingAdmissionPolicyBindings()
	_, err = bindings.Create(t.Context(), &admissionv1.ValidatingAdmissionPolicyBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       admissionv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	ns.DeleteLater(bindings.Delete, name)
	p.Await("the policy to be in force", func() bool {
		ref := p.ref()
		ref.Incarnation = 1000
		_, err := p.provider().Create(t.Context(), sandbox.Spec{Ref: ref, Pools: []string{name}})
		_, _ = p.provider().Delete(t.Context(), ref)
		return err != nil && strings.Contains(err.Error(), "holiday")
	})

	p.awaitFailure("not on a holiday")
	require.NoError(t, bindings.Delete(t.Context(), name, metav1.DeleteOptions{}))
	p.awaitRecovery()
}

func TestDriftOurNameIsTaken(t *testing.T) {
	p := onShared(t)
	_, err := p.provider().Create(t.Context(), sandbox.Spec{Ref: p.ref(), Pools: []string{"no-such-pool"}})
	require.NoError(t, err)
	ours, err := p.objects(claims).List(t.Context(), metav1.ListOptions{LabelSelector: "lullwake.sandbox.users.io/session=" + p.Address.Session})
	require.NoError(t, err)
	theirs, err := p.objects(claims).Patch(t.Context(), ours.Items[0].GetName(), types.MergePatchType,
		[]byte(`{"metadata":{"labels":null,"annotations":null}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	ns := harness.DefaultNamespace(t)
	ns.DeleteLater(ns.Extensions.SandboxClaims(namespace).Delete, theirs.GetName())

	p.awaitFailure("belongs to someone else")
	p.Run("true")
	p.closeByForce()
	after, err := p.objects(claims).Get(t.Context(), theirs.GetName(), metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, theirs.GetGeneration(), after.GetGeneration())
	require.Nil(t, after.GetDeletionTimestamp())
}
