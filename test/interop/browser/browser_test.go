//go:build interop

package browser

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// Each file of scenarios has a tenant of its own, so that it can count sessions.
var shared = harness.Share(harness.WithGateway(), harness.WithConfig("tenants: {flows: {}, history: {}, workbench: {}, hostile: {}, connection: {}, flood: {}, scale: {}, ports: {}, sdk: {}}"))

func TestMain(m *testing.M) { harness.Main(m) }

func TestFlows(t *testing.T) {
	t.Parallel()
	play(t, "flows")
}

func TestHistory(t *testing.T) {
	t.Parallel()
	play(t, "history")
}

func TestWorkbench(t *testing.T) {
	t.Parallel()
	play(t, "workbench")
}

func TestConnection(t *testing.T) {
	t.Parallel()
	play(t, "connection")
}

func TestPorts(t *testing.T) {
	t.Parallel()
	play(t, "ports")
}

func TestTheSDKOnAnotherOrigin(t *testing.T) {
	const sdk = "../../../sdk/typescript"
	site := httptest.NewServer(http.FileServer(http.Dir(sdk)))
	t.Cleanup(site.Close)
	_, gateway := shared.Stack(t).AddGateway("--cors-origins", site.URL)
	t.Parallel()
	output, err := exec.CommandContext(t.Context(), "make", "-C", "../../..", "typecheck-typescript").CombinedOutput()
	require.NoError(t, err, "%s", output)
	play(t, "sdk", "SITE="+site.URL, "SHARING_GATEWAY="+gateway)
}

func TestFlood(t *testing.T) {
	t.Parallel()
	play(t, "flood")
}

func TestHostileText(t *testing.T) {
	t.Parallel()
	const text = "<img src=x onerror=alert(1)>\x1b[31m\u202egnp.exe"
	now := time.Now()
	record := &record.Record{
		Open: true, ChangedAt: now,
		Change: events.StateChange{State: events.StateFailed, Reason: "start_failed", Message: text, Sandbox: text},
		Life: record.Life{
			OpenedAt: now.Add(-time.Hour), Profile: "retired", Hostname: text,
			Alarms: []events.Alarm{{Source: "me", ID: "1", Name: text, At: now.Add(time.Hour)}},
		},
	}
	require.NoError(t, openStore(t).SaveRecord(t.Context(), events.Address{Tenant: "hostile", Session: "broken"}, record))
	play(t, "hostile")
}

func TestScale(t *testing.T) {
	t.Parallel()
	records, now := openStore(t), time.Now()
	var group errgroup.Group
	group.SetLimit(32)
	for i := range 10_000 {
		// None is suspended, so that the sums stand still: 10,000 times 3 hours in 4.
		record := &record.Record{
			ChangedAt: now.Add(-time.Hour), Change: events.StateChange{State: events.StateClosed},
			Life: record.Life{
				OpenedAt: now.Add(-9 * time.Hour), Awake: time.Hour, Asleep: 3 * time.Hour,
				Profile: "default", Labels: map[string]string{"shard": fmt.Sprint(i % 20)},
			},
		}
		if i%1000 == 999 {
			record.Open, record.Change.State = true, events.StateFailed
		}
		group.Go(func() error {
			return records.SaveRecord(t.Context(), events.Address{Tenant: "scale", Session: fmt.Sprintf("s%04d", i)}, record)
		})
	}
	require.NoError(t, group.Wait())
	play(t, "scale")
}

func openStore(t *testing.T) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), shared.Stack(t).Conn)
	require.NoError(t, err)
	return s
}
