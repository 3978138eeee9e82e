//go:build cluster

package identity

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/internal/ring"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// secretLength and secretShape describe what [identity.NewSecret] returns.
const secretLength = 52

var secretShape = regexp.MustCompile(fmt.Sprintf("[A-Z2-7]{%d,}", secretLength))

// secrets are by name. Of some, the test can learn only the hash that is stored.
type secrets struct{ plain, hashed map[string]string }

// in names those that text has.
func (s secrets) in(text string) (found []string) {
	for name, secret := range s.plain {
		if strings.Contains(text, secret) {
			found = append(found, name)
		}
	}
	for _, run := range secretShape.FindAllString(text, -1) {
		for ; len(run) >= secretLength; run = run[1:] {
			for hash, name := range s.hashed {
				if identity.Matches(run[:secretLength], hash) {
					found = append(found, name)
				}
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func (r sharedRig) noSecretLeaks(t *testing.T) {
	// Whatever is in a stream was published, so this sees it too, even if it has been trimmed since.
	tap, err := r.Conn.SubscribeSync(">")
	require.NoError(t, err)
	defer func() { _ = tap.Unsubscribe() }()
	require.NoError(t, tap.SetPendingLimits(-1, -1))

	s := r.open(t, "attested")
	s.requireWorks()
	s.Run("echo a-mark-in-a-file | tr a-z A-Z > file")
	environment, pod := s.Run("env"), s.pod()
	require.NotContains(t, environment, "LULLWAKE_KEY")
	token := r.projectedToken(t, pod)
	known := secrets{hashed: map[string]string{}, plain: map[string]string{
		"the projected token": token, "the route's secret": s.secret, "the keys' secret": r.keys[0],
	}}
	spec, err := json.Marshal(pod)
	require.NoError(t, err)
	sidecarFiles := token + readFiles(t, r.node.PodVolume(string(pod.UID), "empty-dir", "identity-state"))

	// Each place has a mark, which shows that it was really read.
	type text struct{ content, mark string }
	places := map[string]text{
		"a command's environment":   {environment, "MODEL_URL="},
		"the container's processes": {r.shell(t, pod, "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline"), "LULLWAKE_POD_UID="},
		"the container's files":     {r.shell(t, pod, `find / -path /proc -prune -o -path /sys -prune -o -type f -exec cat {} \;`), "A-MARK-IN-A-FILE"},
		"the pod's spec":            {string(spec), "identity-token"},
		"the containers' logs":      {r.podLog(t, pod, "sandbox") + r.podLog(t, pod, "identity"), "message"},
	}
	s.OK(s.Send(&events.SessionSuspend{}))
	s.AwaitState(events.StateSuspended)
	places["Temporal's history"] = text{s.history(), s.name}
	for name, p := range map[string]*harness.Process{"worker": r.Worker, "broker": r.broker} {
		places["the log of the "+name] = text{p.Log(), s.name}
	}
	places["the other logs"] = text{r.Ingest.Log() + r.Watcher.Log(), "ready"}

	var traffic strings.Builder
	pending, _, err := tap.Pending()
	require.NoError(t, err)
	for range pending {
		msg, err := tap.NextMsg(harness.Patience)
		require.NoError(t, err)
		fmt.Fprintf(&traffic, "%s %v %s\n", msg.Subject, msg.Header, msg.Data)
		var epoch store.Identity
		if strings.HasSuffix(msg.Subject, ".epoch."+s.Tenant+"."+s.name) && json.Unmarshal(msg.Data, &epoch) == nil {
			known.hashed[epoch.Bootstrap], known.hashed[epoch.Capability] = "the bootstrap value", "the capability token"
		}
	}
	places["NATS"] = text{traffic.String(), "a-mark-in-a-file"}
	delete(known.hashed, "")
	require.Contains(t, slices.Collect(maps.Values(known.hashed)), "the bootstrap value")

	require.Equal(t, []string{"the capability token", "the projected token"}, known.in(sidecarFiles), "the search finds what is there")
	for name, place := range places {
		assert.True(t, strings.Contains(place.content, place.mark), "%s should have %q", name, place.mark)
		assert.Empty(t, known.in(place.content), "in %s", name)
	}
}

func (r *rig) projectedToken(t *testing.T, pod *corev1.Pod) string {
	token, err := os.ReadFile(filepath.Join(r.node.PodVolume(string(pod.UID), "projected", "identity-token"), "token"))
	require.NoError(t, err)
	return string(token)
}

func readFiles(t *testing.T, dir string) (all string) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			require.NoError(t, err)
			all += "\n" + string(content)
		}
	}
	return all
}

// shell returns all that a script in the runtime container could read, keeping it out of the streams.
func (r *rig) shell(t *testing.T, pod *corev1.Pod, script string) string {
	request := r.ns.Core.RESTClient().Get().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{Container: "sandbox", Command: []string{"sh", "-c", script + "; true"}, Stdout: true}, scheme.ParameterCodec)
	executor, err := remotecommand.NewWebSocketExecutor(r.REST, http.MethodGet, request.URL().String())
	require.NoError(t, err)
	var output bytes.Buffer
	require.NoError(t, executor.StreamWithContext(t.Context(), remotecommand.StreamOptions{Stdout: &output}))
	return output.String()
}

func (r *rig) podLog(t *testing.T, pod *corev1.Pod, container string) string {
	log, err := r.ns.Core.Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Container: container}).DoRaw(t.Context())
	require.NoError(t, err)
	return string(log)
}

// history is the workflow's, with each payload as it is stored.
func (s *session) history() string {
	var all []byte
	history := s.rig.TemporalClient.GetWorkflowHistory(s.t.Context(), ring.WorkflowID(s.Address), "", false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for history.HasNext() {
		event, err := history.Next()
		require.NoError(s.t, err)
		stored, err := event.Marshal()
		require.NoError(s.t, err)
		all = append(all, stored...)
	}
	return string(all)
}
