package client

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

// emit stores an agent's event. They all have the same id.
func (r *rig) emit(eventType string, cause events.Cause, data any) {
	e, err := events.NewAnswer(address, "1", eventType, time.Time{}, &cause, data)
	require.NoError(r, err)
	body, err := events.Encode(e)
	require.NoError(r, err)
	_, err = r.js.Publish(r.ctx, address.OutSubject(events.KindAgent), body)
	require.NoError(r, err)
}

func TestAnAgentsEventsComeOnceEachAndInOrderWithTheOutput(t *testing.T) {
	r := newRig(t)
	r.serveReplay()
	work, cause := r.start()
	named := events.Cause{ID: cause.ID, Source: cause.Source}
	otherData := cause
	otherData.Digest = "0123"

	var seen strings.Builder
	heard := make(chan struct{}, 8)
	out := Output{Stdout: &seen, Events: func(e event.Event) error {
		fmt.Fprintf(&seen, "[%s %s]", e.Type(), e.Data())
		heard <- struct{}{}
		return nil
	}}
	ended := async(func() (Result, error) { return work.Stream(r.ctx, out) })
	r.emit("step", cause, 1)
	<-heard
	r.emit("step", cause, 1)
	r.stdout(cause, 0, "a")
	r.emit("result", named, events.Result{Outcome: events.OutcomeFailed})
	r.emit("another turn's", events.Cause{ID: "other", Source: cause.Source}, 0)
	r.emit("another event's", otherData, 0)
	r.succeed(cause, 1)
	r.emit("late", cause, 0)

	const want = `[step 1][step 1]a[result {"outcome":"failed"}]`
	result, err := ended()
	require.NoError(t, err)
	assert.Equal(t, events.OutcomeOK, result.Outcome)
	assert.Equal(t, want, seen.String())

	seen.Reset()
	_, err = r.session.Attach(cause.Source, cause.ID).Stream(r.ctx, out)
	require.NoError(t, err)
	assert.Equal(t, want+"[another event's 0]", seen.String(), "Attach knows only the source and id")
}

func TestAReaderOfEventsNeedsNoReplayForARejection(t *testing.T) {
	r := newRig(t)
	work, cause := r.start()
	r.reject(cause, events.ReasonNoHarness)
	result, err := work.Stream(r.ctx, Output{Events: func(event.Event) error { return assert.AnError }})
	require.NoError(t, err)
	assert.Equal(t, events.ReasonNoHarness, result.Reason)
}

func TestPromptSendsJSONAndReturnsTheReply(t *testing.T) {
	r := newRig(t)
	ended := async(func() (Result, error) { return r.session.Prompt(r.ctx, map[string]int{"pr": 42}) })
	input := r.input(1)
	assert.Equal(t, &events.Prompt{Data: json.RawMessage(`{"pr":42}`)}, input.Request)
	r.answer(events.KindResult, input.Cause, events.Result{Outcome: events.OutcomeOK, Reply: json.RawMessage(`"a\nb"`)})
	result, err := ended()
	require.NoError(t, err)
	assert.Equal(t, "a\nb", result.ReplyText())

	for _, reply := range []string{"", `{"a":1}`, "7"} {
		assert.Equal(t, reply, Result{Result: events.Result{Reply: json.RawMessage(reply)}}.ReplyText())
	}
}
