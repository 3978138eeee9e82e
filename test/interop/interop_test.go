//go:build interop

package interop

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

var shared = harness.Share(harness.WithGateway())

func TestMain(m *testing.M) { harness.Main(m) }

const (
	command     = `echo 'é "<&>" 100%'`
	printed     = "é \"<&>\" 100%\n"
	traceParent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
)

// checkRan checks that an event ran command, and that its answers name it as a clean event's would.
func checkRan(t *testing.T, session *harness.Session, source, id string) {
	t.Helper()
	assert.Equal(t, new(printed), session.OK(id).Stdout, id)

	clean, err := events.New(source, id, &events.Exec{Command: events.Command{Line: command}})
	assert.NoError(t, err)
	want := events.Parse(clean).Cause
	want.CorrelationID, want.TraceParent = "flow", traceParent
	for _, answer := range session.Answers() {
		if answer.Cause.ID == id {
			want.Sequence = answer.Cause.Sequence
			assert.Equal(t, want, answer.Cause)
		}
	}
}
