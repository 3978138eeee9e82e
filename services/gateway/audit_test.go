package gateway

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/events"
)

func TestASearchOfALongAuditRecordSaysHowFarItGot(t *testing.T) {
	// Of ten parts, every third has an entry.
	read := func(_ context.Context, filter events.AuditFilter, _ int) (entries []events.AuditEntry, next string, _ error) {
		part, _ := strconv.Atoi(filter.After)
		if part++; part%3 == 0 {
			entries = []events.AuditEntry{{Port: part}}
		}
		if part < 10 {
			next = strconv.Itoa(part)
		}
		return entries, next, nil
	}
	search := func(after string, left time.Duration) api.AuditPage {
		page, err := searchAudit(t.Context(), read, events.AuditFilter{After: after}, 2, time.Now().Add(left))
		require.NoError(t, err)
		return page
	}
	assert.Equal(t, api.AuditPage{Entries: []events.AuditEntry{}, Next: "1"}, search("", -time.Hour))
	assert.Equal(t, api.AuditPage{Entries: []events.AuditEntry{{Port: 3}, {Port: 6}}, Next: "6"}, search("1", time.Hour))
	assert.Equal(t, api.AuditPage{Entries: []events.AuditEntry{{Port: 9}}}, search("6", time.Hour))
}
