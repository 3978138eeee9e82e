//go:build cluster

package deploy

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

var services = []string{"lullwake-ingest", "lullwake-worker", "lullwake-watcher", "lullwake-gateway", "lullwake-broker"}

// A counter is a session whose commands each add the next number to a file.
type counter struct {
	*harness.Session
	ids     []string
	numbers string
}

func (c *counter) count(send func(command string) string) {
	next := fmt.Sprint(len(c.ids))
	c.ids, c.numbers = append(c.ids, send("echo "+next+" >> numbers")), c.numbers+next+"\n"
}

// post sends a command through the gateway's Service, and has no second try.
func (s site) post(t *testing.T, session, command string) string {
	id := harness.UniqueName()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.HTTPURL+"/v1/sessions/"+session+"/events", strings.NewReader(
		fmt.Sprintf(`{"specversion":"1.0","id":%q,"source":%q,"type":"dev.lullwake.exec","data":{"command":%q}}`, id, harness.Source, command)))
	require.NoError(t, err)
	request.Close = true
	request.Header.Set("Authorization", "Bearer "+s.Token)
	request.Header.Set("Content-Type", "application/cloudevents+json")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	require.Equal(t, http.StatusAccepted, response.StatusCode, "%s", body)
	return id
}

func (s site) restartUnderLoad(t *testing.T) {
	busy, web := &counter{Session: s.session(t, "default", "")}, &counter{Session: s.session(t, "default", "")}
	sleepy, long := &counter{Session: s.session(t, "acme", "attested")}, s.session(t, "acme", "")
	sleepy.Run("true")
	held := long.Exec("echo before; until test -e /tmp/go; do sleep 0.2; done; echo after")
	long.AwaitOutput(held, "before")

	// restart keeps up the load until no old pod is left and the new ones are ready.
	restart := func(kind string, names []string, load func()) {
		var old []string
		for _, name := range names {
			old = append(old, string(s.Pods.Serving(t, name)[0].UID))
		}
		s.Pods.Kubectl(t, "--namespace", harness.ServiceNamespace, "rollout", "restart", kind)
		for round, deadline := 0, time.Now().Add(3*harness.Patience); ; round++ {
			load()
			busy.count(busy.Exec)
			if round%20 == 0 {
				sleepy.Send(&events.SessionSuspend{})
				sleepy.count(sleepy.Exec)
			}
			if !slices.ContainsFunc(names, func(name string) bool {
				pods := s.Pods.Serving(t, name)
				return len(pods) != 1 || slices.Contains(old, string(pods[0].UID)) || !isReady(pods[0])
			}) && s.Pods.Settled(t) {
				return
			}
			require.True(t, time.Now().Before(deadline), "the %ss did not roll", kind)
			time.Sleep(200 * time.Millisecond)
		}
	}
	restart("deployment", services, func() {
		web.count(func(command string) string { return s.post(t, web.Address.Session, command) })
	})
	restart("statefulset", []string{"nats", "temporal"}, func() {})

	s.Pods.Kubectl(t, "--namespace", tenantNamespace, "exec", long.AwaitState(events.StateRunning).Sandbox, "--", "touch", "/tmp/go")
	long.OK(held)
	require.Equal(t, "before\nafter\n", string(long.Output(held, events.Stdout)))
	for _, c := range []*counter{busy, web, sleepy} {
		for _, id := range c.ids {
			c.OK(id)
		}
		require.Equal(t, c.numbers, c.Run("cat numbers"), "each ran once, in order")
	}
	require.Equal(t, "stand-in", sleepy.Run("wget -qO- http://"+s.standIn))
	t.Logf("%d commands ran through the restarts", len(busy.ids)+len(web.ids)+len(sleepy.ids))
}

func isReady(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func (s site) probes(t *testing.T) {
	awaitReady := func(natsReplicas string, want ...string) {
		s.Pods.Kubectl(t, "--namespace", harness.ServiceNamespace, "scale", "statefulset/nats", "--replicas", natsReplicas)
		var ready []string
		require.Eventually(t, func() bool {
			ready = slices.DeleteFunc(slices.Clone(services), func(name string) bool { return !isReady(s.Pods.Serving(t, name)[0]) })
			return slices.Equal(want, ready)
		}, harness.Patience, 200*time.Millisecond, "with %s of NATS, the ready services are %v", natsReplicas, &ready)
	}
	awaitReady("0", "lullwake-watcher")
	awaitReady("1", services...)
}
