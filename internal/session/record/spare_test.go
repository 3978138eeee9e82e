package record

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

func TestASpareThatWasMarkedSinceABackupCountsAsUsed(t *testing.T) {
	opened := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	marked := opened.Add(time.Hour)
	for name, test := range map[string]struct {
		spare    string
		starting time.Time
		used     bool
	}{
		"the record knows nothing of it": {"", marked, true},
		"it was offered again later":     {"X", marked.Add(time.Minute), true},
		"this start has marked it":       {"X", marked, false},
	} {
		e := &Editor{Record: &Record{ChangedAt: test.starting, Life: Life{OpenedAt: opened, Spare: test.spare}}}
		status := sandbox.Status{Ref: sandbox.Ref{Session: "s", Spare: "X"}, UID: "S", Warm: true, Created: marked}
		e.Created(status)
		assert.Equal(t, "X", e.Spare, name)
		assert.Equal(t, test.used, e.Workspace == "S", name)
		assert.Equal(t, test.used, !e.Pooled(status), name)
	}
}
