//go:build cluster

package identity

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func (r sharedRig) gitRoute(t *testing.T) {
	r.seedRepository(t)
	image, err := r.node.LoadGitImage(t.Context())
	require.NoError(t, err)
	r.addPool("git", "identity", 0, func(pod *corev1.PodSpec) { harness.ContainerOf(pod, "sandbox").Image = image })

	s := r.open(t, "git")
	require.Equal(t, "cloned\n", s.Run("git clone -q $GIT_URL/project.git && cat project/README"))
	r.requirePushes(s)
	require.NotContains(t, s.Run("cat project/.git/config"), s.secret)
}

func (r sharedRig) modelRoute(t *testing.T) {
	s := r.open(t, "attested")
	require.NotEmpty(t, s.variable("MODEL_KEY"))
	// Busybox turns a POST into a GET if it uses a proxy, and ignores NO_PROXY.
	id := s.Exec(fetch + `-Y off --header "X-Api-Key: $MODEL_KEY" --post-data hi $MODEL_URL/messages`)
	s.AwaitOutput(id, "you said")
	close(r.resumeReply)
	s.OK(id)
	require.Equal(t, "data: you said\n\ndata: hi\n\n", string(s.Output(id, events.Stdout)))

	r.accounts.Delete(s.secret)
	r.openAccount(s.name)
	s.Await("the proxy to use the new secret", func() bool { return s.Run(fetch+"$MODEL_URL/whoami || true") == s.name })
}

func (r sharedRig) allowList(t *testing.T) {
	s := r.open(t, "attested")
	s.requireWorks()
	c := s.caller()
	for _, host := range []string{"b.test", r.ip, "a.test"} {
		target := fmt.Sprintf("%s:%d", host, r.b.port)
		require.Contains(t, s.requireFails(fetch+"http://"+target), "403")
		require.Equal(t, "Forbidden", c.get("https://"+target), "a tunnel to %s", target)
		s.requireLogged(r.broker, "egress denied", target)
	}
	require.Zero(t, r.b.connections.Load())
	require.False(t, r.dns.saw("b.test"))
	require.Equal(t, "hello", s.Run(fetch+fmt.Sprintf("http://decoy.test:%d", r.b.port)), "B does answer")
	s.requireLogged(r.broker, "egress allowed", "decoy.test")

	const flood, earlier = 200, 6
	for range flood {
		require.Equal(t, "Forbidden", c.get("http://b.test"))
	}
	var denials []events.EgressDenied
	s.Await("each denial to be reported or counted", func() bool {
		total := 0
		denials = s.denials()
		for _, denial := range denials {
			total += 1 + denial.Omitted
		}
		return total == flood+earlier
	})
	require.Less(t, len(denials), flood, "they are rate-limited")
	require.Equal(t, "not_allowed", denials[0].Reason)
	require.Equal(t, fmt.Sprintf("b.test:%d", r.b.port), denials[0].Target)
}

func (s *session) denials() (all []events.EgressDenied) {
	for _, answer := range s.Answers() {
		if answer.Event.Type() == events.TypeEgressDenied {
			var denial events.EgressDenied
			require.NoError(s.t, answer.Event.DataAs(&denial))
			all = append(all, denial)
		}
	}
	return all
}

func (r sharedRig) dnsLeak(t *testing.T) {
	s, name := r.open(t, "shut-in"), harness.UniqueName()+".test"
	require.Contains(t, s.requireFails(fetch+"http://"+name), "403")
	c := s.caller()
	require.Equal(t, "Forbidden", c.get("https://"+name))
	c.awaitPolicy()
	s.requireFails(lookUp(name, ""))
	s.requireFails(lookUp(name, r.dns.address))
	require.False(t, r.dns.saw(name))
}

// lookUp asks a name server, or the pod's own.
func lookUp(name, server string) string {
	return strings.TrimSpace("nslookup -timeout=1 -type=a " + name + " " + server)
}

func (r sharedRig) goingRound(t *testing.T) {
	r.addPool("fenced", "identity", 0)
	s, target, name := r.open(t, "fenced"), r.serve(t, openSite()), harness.UniqueName()+".test"
	s.requireWorks()
	s.caller().awaitPolicy()
	const direct = "timeout 5 " + fetch + "-Y off "
	attempts := []string{
		direct + "http://" + r.at(target.port),
		direct + "http://" + r.at(r.a.port) + "/" + name,
		lookUp(name, r.dns.address),
	}
	for _, attempt := range attempts {
		s.requireFails(attempt)
	}
	require.Zero(t, target.connections.Load())
	require.False(t, r.a.saw(name) || r.dns.saw(name))
	s.requireWorks()

	// The control: only the policy stood in the way.
	r.ns.EditTemplate("fenced", func(template *harness.Template) {
		template.Spec.NetworkPolicyManagement = claimapi.NetworkPolicyManagementUnmanaged
	})
	for _, attempt := range attempts {
		s.Await("success of "+attempt, func() bool { return s.Result(s.Exec(attempt)).Outcome == events.OutcomeOK })
	}
	require.True(t, target.saw("/") && r.a.saw(name) && r.dns.saw(name))
}
