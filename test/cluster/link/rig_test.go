//go:build cluster

package link

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lullwake/lullwake/internal/podspec"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

func TestMain(m *testing.M) {
	if err := cluster.EnterNode(); err != nil {
		fmt.Println("skipped: this needs the cluster that make cluster-up starts:", err)
		return
	}
	harness.Main(m)
}

var goDirect = harness.WithFlags(harness.Worker, "--runner-link=direct", "--stream-timeout=3s", "--heartbeat-timeout=4s")

// shared is for the tests that disturb no service.
var shared = harness.Share(goDirect)

// rig is a tenant with a template of its own, which has an empty pool.
type rig struct {
	*harness.Stack
	t            *testing.T
	ns           *harness.Namespace
	node         cluster.Node
	store        *store.Store
	tenant, pool string
}

func newRig(t *testing.T, stack *harness.Stack, edits ...func(*harness.Template)) (r *rig) {
	r = &rig{Stack: stack, t: t, ns: harness.DefaultNamespace(t)}
	r.pool = r.ns.NewPool(0, edits...)
	r.tenant = stack.AddTenant(t, r.ns.Name, "pool: "+r.pool)
	var err error
	r.node, err = cluster.FindNode(stack.REST.Host)
	require.NoError(t, err)
	r.store, err = store.Open(t.Context(), stack.Conn)
	require.NoError(t, err)
	return r
}

type session struct {
	*harness.Session
	rig *rig
}

// open returns a session that has written its name to the file "name".
func (r *rig) open(name string) session {
	s := session{harness.Probe(r.t, r.Conn, events.Address{Tenant: r.tenant, Session: name}), r}
	r.t.Cleanup(func() { s.Send(&events.SessionClose{Force: true}) })
	require.Empty(r.t, s.Run("ls; echo $LULLWAKE_SESSION > name"))
	return s
}

func (s session) requireWorks() {
	s.rig.t.Helper()
	require.Equal(s.rig.t, s.Address.Session+"\n", s.Run("cat name"))
}

func (s session) record() *record.Record {
	rec, err := s.rig.store.Record(s.rig.t.Context(), s.Address)
	require.NoError(s.rig.t, err)
	return rec
}

// awaitPin waits for a pin of the present pod, other than before.
func (s session) awaitPin(before record.Pin) (pin record.Pin) {
	s.rig.t.Helper()
	s.Await("a pin", func() bool {
		rec := s.record()
		pin = rec.Pin
		return pin.PodUID == rec.Pod && pin.Runner != before.Runner
	})
	return pin
}

// execs counts the streams of pods/exec that lead to its runner.
func (s session) execs() int {
	found := s.rig.node.PodProcesses(s.record().Pod, podspec.RunnerPath+" attach")
	for _, process := range found {
		_ = process.Release()
	}
	return len(found)
}

func (s session) awaitNoExec() {
	s.rig.t.Helper()
	s.Await("the end of pods/exec", func() bool { return s.execs() == 0 })
}

func (s session) network() cluster.Network {
	network, err := s.rig.node.PodNetwork(s.record().Pod)
	require.NoError(s.rig.t, err)
	return network
}

func (r *rig) ip(in cluster.Network, args ...string) {
	program := harness.DebianProgram(r.t, "ip", "iproute2")
	require.NoError(r.t, in.Inside(func() error {
		if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
			return fmt.Errorf("ip %s: %w: %s", args, err, output)
		}
		return nil
	}))
}

func (r *rig) pod(name string) (*corev1.Pod, error) {
	return r.ns.Core.Pods(r.ns.Name).Get(r.t.Context(), name, metav1.GetOptions{})
}
