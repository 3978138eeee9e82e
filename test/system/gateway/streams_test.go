package gateway

import (
	"bufio"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// stream reads server-sent events.
type stream struct {
	t        *testing.T
	response *http.Response
	lines    *bufio.Reader
	// lastID is what a browser would send as Last-Event-ID.
	lastID string
	// read has the events so far.
	read []event.Event
}

// tryStream returns nil, and the reply, if the stream is refused.
func (c caller) tryStream(path string, headers ...string) (*stream, reply) {
	c.t.Helper()
	return c.tryStreamOf(c.request(http.MethodGet, path, nil, headers...))
}

func (c caller) tryStreamOf(r *http.Request) (*stream, reply) {
	c.t.Helper()
	response, err := direct.Do(r)
	require.NoError(c.t, err)
	c.t.Cleanup(func() { response.Body.Close() })
	if response.StatusCode != http.StatusOK {
		return nil, c.read(r, response)
	}
	require.Equal(c.t, "text/event-stream", response.Header.Get("Content-Type"))
	return &stream{t: c.t, response: response, lines: bufio.NewReader(response.Body)}, reply{}
}

func (c caller) stream(path string, headers ...string) *stream {
	c.t.Helper()
	s, refusal := c.tryStream(path, headers...)
	require.NotNil(c.t, s, refusal.body)
	return s
}

// until returns the events up to the first that has each of texts in it. With none it returns
// all, and the stream must end cleanly.
func (s *stream) until(texts ...string) (seen []string) {
	s.t.Helper()
	for {
		line, err := s.lines.ReadString('\n')
		if err != nil {
			require.EqualError(s.t, err, "EOF")
			require.Empty(s.t, texts, "the stream ended early, after %s", seen)
			return seen
		}
		switch name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); name {
		case "id":
			s.lastID = value
		case "data":
			e, err := events.Decode(nil, []byte(value))
			require.NoError(s.t, err)
			seen, s.read = append(seen, e.Source()+" "+e.ID()), append(s.read, e)
			if texts != nil && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(value, text) }) {
				return seen
			}
		}
	}
}

func (s *stream) rest() []string {
	s.t.Helper()
	return s.until()
}

// names returns answers as a stream does.
func names(answers []harness.Answer, keep func(harness.Answer) bool) (list []string) {
	for _, a := range answers {
		if keep(a) {
			list = append(list, a.Event.Source()+" "+a.Event.ID())
		}
	}
	return list
}

func every(harness.Answer) bool { return true }

func TestStreamResumesAtAnotherReplicaWithNoGapOrRepeat(t *testing.T) {
	c, replica := callingReplica(t)
	other := callerOf(t, c.stack)
	s, path := c.newSession()

	first := c.stream(path + "/events") // The session is not open yet.
	s.Run(`printf 'one\n\ndata: {}\nid: 1\n\n'`)
	seen := first.until(events.TypeResult)
	replica.Stop()
	seen = append(seen, first.rest()...)

	s.Run("echo missed")
	second := other.stream(path+"/events?last=1", "Last-Event-ID", first.lastID)
	s.OK(s.Send(&events.SessionClose{}))
	s.AwaitState(events.StateClosed)
	all := s.Answers()
	seen = append(seen, second.until(strconv.Quote(all[len(all)-1].Event.ID()))...)
	assert.Equal(t, names(all, every), seen)
}

func TestStreamParameters(t *testing.T) {
	c := calling(t)
	s, path := c.newSession()
	path += "/events?"
	s.Run("echo one")
	c.post(pathOf(s.Session)+"/exec", command("echo two"), key, "two").is(http.StatusOK)
	undisturbed := asleep(t, s)
	all := s.Answers()
	stored := func(query string) []string { return c.stream(path + "follow=false&" + query).rest() }

	assert.Equal(t, names(all, every), stored(""))
	assert.Equal(t, names(all, func(a harness.Answer) bool { return a.Output != nil }), stored("kind=output"))
	second := names(all, func(a harness.Answer) bool { return a.Cause.ID == "two" && (a.Output != nil || a.Result != nil) })
	assert.Len(t, second, 2)
	assert.Equal(t, second, stored("id=two"))
	assert.Equal(t, second[:1], stored("id=two&kind=output"))
	assert.Empty(t, stored("id=two&source=other"))
	assert.Equal(t, names(all[len(all)-2:], every), stored("last=2"))
	assert.Equal(t, names(all[2:], every), stored("after="+strconv.FormatUint(all[1].Sequence, 10)))

	// A stream from now has an id to resume from before it has an event.
	now := c.stream(path + "follow=false&after=now")
	assert.Empty(t, now.rest())
	undisturbed()
	assert.Equal(t, names(s.Answers()[len(all):], every), c.stream(path+"follow=false&after=now", "Last-Event-ID", now.lastID).rest())

	for query, cause := range map[string]string{
		"kind=results": "kind must be", "last=0": "last must be", "follow=maybe": "follow must be", "after=x": "after", "after=99999999999": "after",
		"id=": "give its id", "source=web": "give its id", "id=two&last=1": "no last",
	} {
		c.get(path+query).problem(http.StatusBadRequest, "bad_request", cause)
	}
}
