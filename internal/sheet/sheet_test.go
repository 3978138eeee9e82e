package sheet

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

func TestTextStaysText(t *testing.T) {
	for _, taken := range []string{
		"=1+1", "+1", "-x", "@SUM(A1)", "  =1", "\u00a0=1", "＝1", `"=1"`, "'quoted", "007", "1e5", "1.5", "50%", "$5", "(1)", "2030-01-02", "1/2",
		"12:30", "3pm", "2030-01-02T03:04:05Z", "TRUE", "mar-1", "SEPT2", "1-Dec", "12345678901234567890",
	} {
		assert.Equal(t, "'"+taken, text(taken))
	}
	for _, plain := range []string{"", "demo", "a=b", "a-1", "x@y.org", "3f2a9c10-77aa-4b1e-9d2e-0123456789ab", "v1.2", "market", "true north", "a;b"} {
		assert.Equal(t, plain, text(plain))
	}
	assert.Equal(t, "a;'=1;' @b", text("a;=1; @b"))
}

func TestEachLineHasItsOwnPeriod(t *testing.T) {
	from := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	var out strings.Builder
	require.NoError(t, WriteUsage(&out, events.Usage{Tenant: "t", From: from, To: from.Add(90 * time.Minute), Step: events.Duration(time.Hour), Rows: []events.UsageRow{
		{Session: "-s", Start: from, Amounts: events.Amounts{AwakeSeconds: 12345678.5, Commands: 2}},
		{Label: "a", Value: `x,"y"`, Start: from.Add(time.Hour), Amounts: events.Amounts{DozingSeconds: 0.001, StoredBytes: 3}},
	}}))
	assert.Equal(t, `tenant,from,to,session,label,value,awake_seconds,dozing_seconds,commands,stored_bytes
t,2030-01-01T00:00:00Z,2030-01-01T01:00:00Z,'-s,,,12345678.5,0,2,0
t,2030-01-01T01:00:00Z,2030-01-01T01:30:00Z,,a,"x,""y""",0,0.001,0,3
`, out.String())
}
