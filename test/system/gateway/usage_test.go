package gateway

import (
	"crypto/rand"
	"encoding/csv"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

func (c caller) usage(query string) (used events.Usage) {
	c.t.Helper()
	c.get("/v1/usage?" + query).is(http.StatusOK).into(&used)
	return used
}

func TestUsage(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	name, run, since := s.Address.Session, rand.Text(), "from="+time.Now().UTC().Format(time.RFC3339)
	ours := since + "&label=run=" + run
	s.OK(s.Send(&events.SessionOpen{Labels: map[string]string{"run": run, "team": `=1+1,"x"`}}))
	s.Run("head -c 5000 /dev/urandom > f")
	added := *s.OK(s.Send(&events.SnapshotCreate{})).Added
	s.OK(s.Send(&events.SessionOpen{Labels: map[string]string{"team": "blue"}}))
	s.Run("true")
	s.Run("true")
	undisturbed := asleep(t, s)
	var status events.Status
	c.get(path).is(http.StatusOK).into(&status)

	total := c.usage(ours).Total
	assert.InDelta(t, time.Duration(status.Awake).Seconds(), total.AwakeSeconds, 0.002)
	assert.Equal(t, events.Amounts{AwakeSeconds: total.AwakeSeconds, Commands: 3, StoredBytes: added}, total)
	byTeam := c.usage(ours + "&by=label:team").Rows
	require.Len(t, byTeam, 2)
	assert.Equal(t, []any{`=1+1,"x"`, int64(1), added, "blue", int64(2)}, []any{byTeam[0].Value, byTeam[0].Commands, byTeam[0].StoredBytes, byTeam[1].Value, byTeam[1].Commands})
	assert.GreaterOrEqual(t, *c.usage(since).HeldBytes, added)

	cut := url.QueryEscape(status.ChangedAt.Add(-3 * time.Millisecond).Format(time.RFC3339Nano))
	assert.InDelta(t, total.AwakeSeconds-0.003, c.usage(ours+"&to="+cut).Total.AwakeSeconds, 1e-9)
	assert.Equal(t, events.Amounts{AwakeSeconds: 0.003}, c.usage("session="+name+"&from="+cut).Total)

	lines, err := csv.NewReader(strings.NewReader(c.get("/v1/usage?format=csv&by=label:team&" + ours).is(http.StatusOK).body)).ReadAll()
	require.NoError(t, err)
	require.Len(t, lines, 3)
	assert.Equal(t, []string{"value", `'=1+1,"x"`, "blue"}, []string{lines[0][5], lines[1][5], lines[2][5]})
	assert.Contains(t, c.get("/v1/usage?format=metrics&by=label:team&"+ours).is(http.StatusOK).body,
		`lullwake_usage_commands{label="team",rest="",session="",tenant="`+s.Tenant+`",value="=1+1,\"x\""} 1`)

	assert.NotEmpty(t, c.get("/v1/usage?format=csv&from=2001-01-01").is(http.StatusOK).header.Get("Lullwake-Kept-Since"))

	own := c.narrowed(name).usage(since)
	assert.Equal(t, []events.UsageRow{{Session: name, Amounts: total}}, own.Rows)
	assert.Nil(t, own.HeldBytes, "that is the whole tenant's")
	undisturbed()

	for query, cause := range map[string]string{
		"from=yesterday": "from must be like", "from=2030-01-02&to=2030-01-01": "must be before", "by=team": "by must be", "by=label:": "label name",
		"step=60": "step", "step=1s&from=2020-01-01": "over 1000 steps", "step=1ms": "whole seconds", "session=*": "session", "session=": "session",
		"format=xml": "format must be", "format=metrics&step=1h": "no step", "label=team": "name=value", "from=1900-01-01": "within the years",
	} {
		c.get("/v1/usage?"+query).problem(http.StatusBadRequest, "bad_request", cause)
	}
}
