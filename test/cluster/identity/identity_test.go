//go:build cluster

package identity

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// sharedRig is for tests that disturb no process.
type sharedRig struct {
	*rig
	broker *harness.Process
}

func TestIdentity(t *testing.T) {
	t.Parallel()
	r := sharedRig{rig: newRig(t)}
	r.broker = r.addBroker()
	for name, test := range map[string]func(*testing.T){
		"PooledPodReachesNothingUntilItsHandshake": r.pooledHandshake,
		"HandshakeOnASpare":                        r.spareHandshake,
		"EachOnDemandPodHasItsOwnHandshake":        r.onDemandHandshake,
		"BadHandshakesAreRefused":                  r.badHandshakes,
		"BindCheckNeedsTheSidecar":                 r.bindCheckSidecar,
		"BindCheckNeedsModelHostsAtTheProxy":       r.bindCheckModelHost,
		"NoSecretLeaks":                            r.noSecretLeaks,
		"GitClonesAndPushes":                       r.gitRoute,
		"ModelReplyStreams":                        r.modelRoute,
		"AllowListIsNoWiderThanWritten":            r.allowList,
		"NothingLeaksThroughDNS":                   r.dnsLeak,
		"GoingRoundTheProxyFails":                  r.goingRound,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func (r sharedRig) pooledHandshake(t *testing.T) {
	r.addPool("warm", "identity", 1)
	member := r.awaitPod(t, r.ns.AwaitMembers("warm", 1)[0])
	c := r.callerIn(t, member)
	c.awaitPolicy()
	c.requireAnswers(unknown)

	s := r.open(t, "warm")
	s.requireWorks()
	require.Equal(t, events.LaunchWarm, s.launch().Launch)
	require.EqualValues(t, member.UID, s.requireBound().PodUID)
	c.requireAnswers(servedAs(s))
}

func (r sharedRig) spareHandshake(t *testing.T) {
	config, err := os.ReadFile(r.ConfigFile)
	require.NoError(t, err)
	r.SetConfig(string(config) + "  spared: {pool: lullwake-identity, identity: true, egress: *egress, spares: 1}\n")
	spare := r.AwaitSpares(t, "default", "spared", 1)[0]
	c := r.callerIn(t, r.awaitPod(t, spare.Name))
	c.awaitPolicy()
	c.requireAnswers(unknown)

	s := r.open(t, "spared")
	s.requireWorks()
	require.Equal(t, spare.PodUID, s.requireBound().PodUID)
	c.requireAnswers(servedAs(s))
}

func (r sharedRig) onDemandHandshake(t *testing.T) {
	s := r.open(t, "attested")
	s.requireWorks()
	require.Equal(t, events.LaunchCold, s.launch().Launch)
	first := s.requireBound()
	require.WithinDuration(t, time.Now().Add(600*time.Second), first.LeaseUntil, harness.Patience)

	require.NoError(t, r.ns.Core.Pods(r.ns.Name).Delete(t.Context(), first.Pod, metav1.DeleteOptions{}))
	s.AwaitState(events.StateResuming)
	s.requireWorks()
	second := s.requireBound()
	require.NotEqual(t, first.ID, second.ID)
	require.NotEqual(t, first.PodUID, second.PodUID)

	// Even a well-signed key is no way to borrow an attested session's secret.
	record, err := r.store.Record(t.Context(), s.Address)
	require.NoError(t, err)
	s.caller().withKey(r.keys.Issue(s.Address, record.OpenedAt, time.Now(), identity.KeyLife)).requireAnswers(unknown)
}

func (r sharedRig) bindCheckSidecar(t *testing.T) {
	r.addPool("no-sidecar", "egress", 1)
	require.Contains(t, r.requireBindRefused(t, "no-sidecar"), "sidecar")
}

func (r sharedRig) bindCheckModelHost(t *testing.T) {
	r.addPool("misdirected", "identity", 1, func(pod *corev1.PodSpec) {
		container := harness.ContainerOf(pod, "sandbox")
		container.Env = append(container.Env, corev1.EnvVar{Name: "MODEL_URL", Value: "https://elsewhere.test/v1"})
	})
	require.Contains(t, r.requireBindRefused(t, "misdirected"), "MODEL_URL")
}

// requireBindRefused expects the pool's member to be discarded, and then the sandbox made on
// demand, which has the same fault, to fail. It returns the cause.
func (r sharedRig) requireBindRefused(t *testing.T, pool string) string {
	member := r.ns.AwaitMembers(pool, 1)[0]
	s := r.open(t, pool)
	cause := s.requireStartFailed()
	s.Await("the member to be deleted", func() bool {
		_, err := r.ns.Agents.Sandboxes(r.ns.Name).Get(t.Context(), member, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
	s.requireLogged(r.Worker, "failed the bind check")
	require.False(t, s.epoch().Live(time.Now()))
	return cause
}

// requireLogged expects one line to have the tenant, the session and all the texts.
func (s *session) requireLogged(p *harness.Process, texts ...string) {
	s.t.Helper()
	texts = append(texts, s.Tenant, s.name)
	await(s.t, "a line of the log with "+strings.Join(texts, ", "), func() bool {
		for line := range strings.Lines(p.Log()) {
			if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) }) {
				return true
			}
		}
		return false
	})
}

func TestIdentityThatNeverComesFailsTheStart(t *testing.T) {
	t.Parallel()
	r := newRig(t, "--identity-timeout=8s")
	s := r.open(t, "attested")
	cause := s.requireStartFailed()
	require.Contains(t, cause, "got no identity within 8s")
	// On a slow machine, the worker may stop waiting before the sidecar has said why.
	s.Await("the cause, that no broker answers", func() bool {
		return strings.Contains(cause, r.at(r.attestPort)) || strings.Contains(s.requireStartFailed(), r.at(r.attestPort))
	})

	r.addBroker()
	s.Await("a start, now that there is a broker", func() bool {
		return s.Result(s.Exec("true")).Outcome == events.OutcomeOK
	})
	s.requireWorks()
	require.Empty(t, s.Run("ls"), "the command that came first never ran")
}

func TestKeysInPods(t *testing.T) {
	harness.AlsoOnPods(t, TestIdentityOffUsesAKey, TestIdentityOffASessionOutlivesItsKey)
}
