package serve

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/hold"
	"github.com/lullwake/lullwake/internal/session/inbox"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/events"
)

type plainSandbox struct{ Sandbox }

func (plainSandbox) Env() map[string]string { return map[string]string{} }

func TestTheRunnerIsGivenEachTypeOfWorkAndNoOther(t *testing.T) {
	tenants, err := catalog.Parse(nil, catalog.DefaultProfile())
	require.NoError(t, err)
	s := &server{Reader: &Reader{hold: &hold.Hold{Editor: &record.Editor{Record: &record.Record{}}, Catalog: tenants}}, sandbox: plainSandbox{}}
	for _, eventType := range events.Types() {
		traits := events.TraitsOf(eventType)
		start := inbox.Start{Request: traits.Blank()}
		if eventType == events.TypePrompt {
			start.Turn = []byte("{}")
		}
		work, handled := s.workFor(start)
		require.Equal(t, traits.Work, handled, "workFor and the table of types disagree on %s", eventType)
		runs := work.Exec != nil || work.Code != nil || work.Steer != nil || work.File != nil || work.Turn != nil
		require.Equal(t, handled, runs || work.Capture != nil || work.Restore != nil, eventType)
	}
}
