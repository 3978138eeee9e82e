package gateway

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

func (c caller) history(path string) (history events.History) {
	c.t.Helper()
	c.get(path).is(http.StatusOK).into(&history)
	return history
}

func told(items []events.HistoryItem) (lines []string) {
	for _, item := range items {
		lines = append(lines, fmt.Sprintf("%s %s%s: %s", strings.TrimPrefix(item.Type, events.TypePrefix), item.Stage, strings.TrimRight(" "+string(item.Outcome), " "), item.Text))
	}
	return lines
}

func TestHistoryNamesWhatEndedRunsAndWaits(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	path += "/history"
	c.get(path).problem(http.StatusNotFound, "no_session", s.Session)

	s.SendAs("fails", &events.Exec{Command: events.Command{Argv: []string{"sh", "-c", "exit 3"}}, Env: map[string]string{"KEY": "hidden"}}, nil)
	s.OK(s.Send(&events.FileWrite{Path: "a b", Content: events.Content{Text: new("hidden")}}))
	s.SendAs("fails", &events.Exec{Command: events.Command{Argv: []string{"sh", "-c", "exit 3"}}, Env: map[string]string{"KEY": "hidden"}}, nil)
	s.OK(s.Send(&events.ProcessList{}))
	s.SendAs("look", &events.FileList{}, map[string]string{events.AttrPassive: "true"})
	holder := s.Exec("echo begun; sleep 600")
	s.AwaitOutput(holder, "begun")
	s.Send(&events.FileMove{Path: "a b", To: "c"})
	last := s.Exec("echo last")

	first := c.history(path)
	assert.Equal(t, []string{"exec running: echo begun; sleep 600", "file.move queued: 'a b' c", "exec queued: echo last"}, told(first.Pending))
	require.Equal(t, []string{"file.write ended ok: a b", "exec ended failed: sh -c 'exit 3'"}, told(first.Ended))
	assert.Equal(t, []events.Via{events.ViaNATS, events.ViaNATS}, []events.Via{first.Pending[1].Actor.Via, first.Ended[0].Actor.Via})
	assert.Equal(t, new(3), first.Ended[1].ExitCode)
	assert.False(t, first.Ended[1].EndedAt.Before(first.Ended[1].StartedAt) || first.Ended[1].StartedAt.IsZero())
	assert.NotContains(t, c.get(path).body, "hidden")

	s.OK(s.Send(&events.Cancel{ID: holder}))
	s.OK(last)
	undisturbed := asleep(t, s)
	later := c.history(fmt.Sprintf("%s?after=%d", path, first.Latest))
	assert.Empty(t, later.Pending)
	assert.ElementsMatch(t, []string{
		"exec ended cancelled: echo begun; sleep 600", "cancel ended ok: " + holder,
		"file.move ended ok: 'a b' c", "exec ended ok: echo last", "session.suspend ended ok: ",
	}, told(later.Ended))

	var paged []events.HistoryItem
	for page := c.history(path + "?limit=2"); ; page = c.history(fmt.Sprintf("%s?limit=2&before=%d", path, page.Next)) {
		if paged = append(paged, page.Ended...); page.Next == 0 {
			break
		}
	}
	assert.Equal(t, append(later.Ended, first.Ended...), paged)
	c.get(path+"?before=x").problem(http.StatusBadRequest, "bad_request", "before")
	c.get(path+"?limit=201").problem(http.StatusBadRequest, "bad_request", "200")
	undisturbed()
}

func TestStreamsComeOverWebSocketsToo(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	states, live := c.socket("/v1/states"), c.socket(path+"/events?after=now")
	s.Run("echo streamed")
	states.until(s.Source())
	live.until(`"text":"streamed\n"`)

	stored := c.socket(path + "/events?follow=false&kind=output")
	assert.Equal(t, "end", stored.closes(websocket.StatusNormalClosure).Type)
	assert.Equal(t, c.get(path+"/events?follow=false&kind=output").body, stored.bytes)
	_, refusal := c.trySocket(path + "/events?kind=none")
	refusal.problem(http.StatusBadRequest, "bad_request", "kind")
}
