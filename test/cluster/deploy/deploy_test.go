//go:build cluster

package deploy

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

const tenantNamespace = "acme-sandboxes"

// site is an installation that grows as an operator's would.
type site struct {
	*harness.Stack
	// standIn is the address of a web server outside the pods.
	standIn string
}

func TestInstallation(t *testing.T) {
	if _, err := cluster.FindNode(harness.Cluster(t).Host); err != nil {
		t.Skipf("images can be loaded only into the cluster that make cluster-up starts: %v", err)
	}
	s := site{Stack: harness.Deploy(t)}
	s.standIn = serveStandIn(t, s.Pods.Node)
	s.Pods.Kubectl(t, "delete", "namespace", tenantNamespace, "--ignore-not-found")
	t.Cleanup(func() {
		s.Pods.Kubectl(t, "delete", "namespace", tenantNamespace, "--ignore-not-found", "--wait=false")
	})

	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"OverlaysPassADryRun", s.dryRun},
		{"AddingATenant", s.addTenant},
		{"NATSHasItsOwnPassword", s.natsPassword},
		{"TurningIdentityOn", s.turnIdentityOn},
		{"DoctorFindsNothingWrong", s.doctor},
		{"NetworkPoliciesHold", s.networkPolicies},
		{"DoctorFindsHolesInThem", s.doctorOnHoles},
		{"RestartsLoseNothing", s.restartUnderLoad},
		{"ProbesTellTheTruth", s.probes},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func serveStandIn(t *testing.T, node cluster.Node) string {
	server := &httptest.Server{Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "stand-in")
	})}}
	require.NoError(t, node.Network().Inside(func() (err error) {
		server.Listener, err = net.Listen("tcp", cluster.NodeIP+":0")
		return err
	}))
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// blocks returns the code blocks that follow a heading in a page of docs.
func blocks(t *testing.T, page, heading string) (found []string) {
	text, err := os.ReadFile("../../../docs/" + page)
	require.NoError(t, err)
	_, section, ok := strings.Cut(string(text), "\n## "+heading+"\n")
	require.True(t, ok, "%s has no heading %q", page, heading)
	for _, match := range regexp.MustCompile("(?s)```\\w+\n(.*?) *```").FindAllStringSubmatch(section, -1) {
		found = append(found, match[1])
	}
	return found
}

func (s site) write(t *testing.T, name, text string) {
	path := filepath.Join(s.Pods.Dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

// session returns one of a tenant's, once the worker knows the tenant and the profile.
func (s site) session(t *testing.T, tenant, profile string) *harness.Session {
	session := harness.Probe(t, s.Conn, events.Address{Tenant: tenant, Session: harness.UniqueName()})
	session.Await("the session to open", func() bool {
		return session.Result(session.Send(&events.SessionOpen{Profile: profile})).Outcome == events.OutcomeOK
	})
	t.Cleanup(func() { session.Send(&events.SessionClose{Force: true}) })
	return session
}

func (s site) dryRun(t *testing.T) {
	dryRun := func(dir string) (string, error) {
		output, err := s.Pods.Command(t, cluster.Kubectl(), "apply", "--kustomize", dir, "--dry-run=server",
			"--server-side", "--force-conflicts", "--warnings-as-errors").CombinedOutput()
		return string(output), err
	}
	for _, overlay := range overlays {
		output, err := dryRun("deploy/kustomize/overlays/" + overlay)
		require.NoError(t, err, output)
	}

	// The control: a pod that the restricted level forbids does fail it.
	s.write(t, "lax/kustomization.yaml", `
resources: [../deploy/kustomize/overlays/prod]
patches:
  - target: {name: lullwake-broker, kind: Deployment}
    patch: "- {op: remove, path: /spec/template/spec/containers/0/securityContext}"
`)
	output, err := dryRun("lax")
	require.Error(t, err)
	require.Contains(t, output, `would violate PodSecurity "restricted`)
}

func (s site) addTenant(t *testing.T) {
	documented, worker := blocks(t, "deploy.md", "Adding a tenant"), s.Pods.Serving(t, "lullwake-worker")[0].Name
	s.write(t, "site/acme/kustomization.yaml", documented[0])
	s.Pods.Add("resources", "acme")
	s.Pods.Apply(t)
	s.SetConfig("tenants:\n  default: {profiles: default}\n  " + documented[1])

	session := s.session(t, "acme", "")
	require.Equal(t, "1000\n", session.Run("id -u"))
	s.Pods.Kubectl(t, "--namespace", tenantNamespace, "get", "pod", session.AwaitState(events.StateIdle).Sandbox)
	require.Equal(t, worker, s.Pods.Serving(t, "lullwake-worker")[0].Name, "no service restarts")
}

func (s site) turnIdentityOn(t *testing.T) {
	s.Pods.Add("components", "../deploy/kustomize/components/egress", "../deploy/kustomize/components/identity")
	s.write(t, "site/acme/kustomization.yaml", blocks(t, "deploy.md", "Adding a tenant")[0]+"  - ../../examples/templates/identity\n")
	s.Pods.Apply(t)
	output, err := s.Pods.Command(t, "sh", "-ec", blocks(t, "security.md", "Turning identity on")[0]).CombinedOutput()
	require.NoError(t, err, "%s", output)
	s.awaitOnlyNewPods(t)
	s.SetConfig(fmt.Sprintf(`
tenants:
  default: {profiles: default}
  acme: {namespace: %s, profiles: [default, attested]}
profiles:
  default: {}
  attested: {pool: lullwake-identity, identity: true, egress: {allow: %q}}
`, tenantNamespace, s.standIn))

	session := s.session(t, "acme", "attested")
	require.Equal(t, "stand-in", session.Run("test -z \"$LULLWAKE_KEY\" && wget -qO- http://"+s.standIn+" | tee page"))
	session.OK(session.Send(&events.SessionSuspend{}))
	session.AwaitState(events.StateSuspended)
	require.Equal(t, "stand-instand-in", session.Run("cat page; wget -qO- http://"+s.standIn))
	require.Contains(t, session.Run("wget -qO- http://other.test 2>&1; true"), "403")
}

// awaitOnlyNewPods waits for the rollouts, and for the pods that they replaced to end.
func (s site) awaitOnlyNewPods(t *testing.T) {
	s.Pods.AwaitRollouts(t)
	s.Session(t, "none").Await("the old pods to end", func() bool { return s.Pods.Settled(t) })
}
