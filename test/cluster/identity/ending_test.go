//go:build cluster

package identity

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// longestCache is the most that the broker may be set to. It is the allowance for a slow machine.
const longestCache = 10 * time.Second

// streams gets the URL of each endless reply that ends.
type streams chan string

// openStreams starts an endless reply on each way through the proxy.
func (c caller) openStreams() streams {
	c.t.Helper()
	ways := c.ways("endless")
	ended := make(streams, len(ways))
	for _, target := range ways {
		reply, err := c.client().Get(target)
		require.NoError(c.t, err)
		c.t.Cleanup(func() { _ = reply.Body.Close() })
		require.Equal(c.t, http.StatusOK, reply.StatusCode, target)
		go func() {
			_, _ = io.Copy(io.Discard, reply.Body)
			ended <- target
		}()
	}
	return ended
}

// requireShutOut checks that access which ended at a time is gone once the cache time has passed.
func (c caller) requireShutOut(since time.Time, open streams, want [3]string) {
	c.t.Helper()
	time.Sleep(time.Until(since.Add(cacheTime)))
	c.requireAnswers(want)
	for len(open) < cap(open) {
		require.Less(c.t, time.Since(since), longestCache, "only %d of the open connections were cut", len(open))
		time.Sleep(50 * time.Millisecond)
	}
}

func TestIdentityRevocationCutsOpenConnections(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	attester := r.addSplitBrokers()
	s := r.open(t, "attested")
	s.requireWorks()
	c, first := s.caller(), s.requireBound()
	open := c.openStreams()

	attester.Kill() // Or the pod would have a new epoch at once.
	c.requireAnswers(servedAs(s))
	require.Empty(t, open)
	require.NoError(t, r.store.RevokeIdentity(t.Context(), s.Address, first))
	c.requireShutOut(time.Now(), open, unknown)

	attester.Start()
	s.Await("a new epoch", func() bool { return s.epoch().Live(time.Now()) })
	s.requireWorks()
	require.NotEqual(t, first.ID, s.requireBound().ID)
}

func TestIdentityIsRenewedOrLapses(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	attester := r.addSplitBrokers("--lease=20s")
	s := r.open(t, "attested")
	s.requireWorks()
	c, first := s.caller(), s.requireBound()
	open := c.openStreams()

	attester.Kill() // What renews is not the process that attested.
	attester.Start()
	time.Sleep(time.Until(first.LeaseUntil.Add(cacheTime)))
	c.requireAnswers(servedAs(s))
	require.Empty(t, open)
	require.Equal(t, first.ID, s.requireBound().ID)

	attester.Kill()
	c.requireShutOut(s.requireBound().LeaseUntil, open, unknown)

	// Had it run at once, this would have been refused.
	held := s.Exec(fetch + "$MODEL_URL/whoami")
	attester.Start()
	s.OK(held)
	require.NotEqual(t, first.ID, s.requireBound().ID)
}

func TestIdentityOutlivesTheBrokerAndFailsClosed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	broker := r.addBroker()
	s, closing := r.open(t, "attested"), r.open(t, "attested")
	s.requireWorks()
	closing.requireWorks()
	c, first := s.caller(), s.requireBound()

	broker.Kill()
	broker.Start()
	c.requireAnswers(servedAs(s))

	open := c.openStreams()
	r.toNATS.cut(true)
	const unavailable = "Service Unavailable"
	c.requireShutOut(time.Now(), open, [3]string{unavailable, unavailable, unavailable})
	r.toNATS.cut(false)
	s.Await("the broker to reach its store again", func() bool { return c.get(c.routeURL("whoami")) == s.name })
	s.requireWorks()
	require.Equal(t, first.ID, s.requireBound().ID)

	broker.Stop() // It too revokes for a pod that ends, which would hide a worker that does not.
	s.requireRevokedFirst(&events.SessionSuspend{})
	closing.requireRevokedFirst(&events.SessionClose{})
}

// requireRevokedFirst sends a request that ends the pod. The epoch must be gone when that begins.
func (s *session) requireRevokedFirst(request events.Request) {
	s.t.Helper()
	name, ns := s.requireBound().Pod, s.rig.ns
	changes, err := ns.Core.Pods(ns.Name).Watch(s.t.Context(), metav1.ListOptions{
		FieldSelector: "metadata.name=" + name, TimeoutSeconds: new(int64(harness.Patience.Seconds())),
	})
	require.NoError(s.t, err)
	defer changes.Stop()
	s.Send(request)
	for change := range changes.ResultChan() {
		if pod, ok := change.Object.(*corev1.Pod); ok && pod.DeletionTimestamp != nil {
			require.Empty(s.t, s.epoch().ID)
			return
		}
	}
	s.t.Fatalf("the pod %s did not end", name)
}
