package gateway

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

func TestACommandIsSteeredOverHTTP(t *testing.T) {
	c := calling(t)
	_, path := c.newSession()
	receipt := c.post(path+"/exec?wait=0", `{"command":"cat; sleep 600","stdinOpen":true}`, key, "cat").is(http.StatusAccepted)
	for _, line := range []string{"a", "b", "a"} {
		assert.Equal(t, events.OutcomeOK, c.post(path+"/process.input", `{"id":"cat","text":"`+line+`"}`, key, line).data().Outcome)
	}
	listed := c.post(path+"/process.list", "").data().Processes
	require.Len(t, listed, 1)
	assert.Equal(t, []string{"cat", "cat; sleep 600"}, []string{listed[0].ID, listed[0].Command})
	assert.Equal(t, "hi\n", stdout(c.post(path+"/exec", `{"command":"echo hi","queue":false}`).data()))

	c.post(path+"/process.signal", `{"id":"cat","signal":"NINE"}`).problem(http.StatusBadRequest, events.ReasonInvalidEvent, "must be one of")
	c.post(path+"/process.signal", `{"id":"cat","signal":"TERM"}`).data()
	ended := c.get(receipt.field("url")).data()
	assert.Equal(t, []any{"ab", "SIGTERM", listed[0].PID}, []any{stdout(ended), ended.Signal, ended.PID})
}
