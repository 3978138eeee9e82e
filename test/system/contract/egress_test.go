package contract

import (
	"crypto/rand"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/dev/ports"
	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// denyEgress has a broker refuse the session, whose profile has no egress, and waits for the event.
func denyEgress(t *testing.T, stack *harness.Stack, session *harness.Session, openedAt time.Time) {
	t.Helper()
	block, err := ports.Reserve(0)
	require.NoError(t, err)
	defer block.Close()
	proxy, keys, file := ports.Address(block.Port(0)), identity.Keys{rand.Text() + rand.Text()}, filepath.Join(t.TempDir(), "keys")
	require.NoError(t, os.WriteFile(file, []byte(keys[0]), 0o600))
	stack.AddBroker(func(start func() error) error { return start() }, "--nats-url", stack.NATSURL, "--proxy-listen", proxy, "--key-secret-file", file)

	answer, err := http.Get("http://" + proxy + identity.KeyPath + keys.Issue(session.Address, openedAt, time.Now(), identity.KeyLife) + identity.RoutePath + "model")
	require.NoError(t, err)
	defer answer.Body.Close()
	require.Equal(t, http.StatusForbidden, answer.StatusCode)
	session.Await("a denial", func() bool {
		return slices.ContainsFunc(session.Answers(), func(a harness.Answer) bool { return a.Event.Type() == events.TypeEgressDenied })
	})
}
