package runner_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/pkg/events"
)

// structured returns an event as JSON. more holds further members, each after a comma.
func structured(id, eventType, more string) string {
	return fmt.Sprintf(`{"specversion":"1.0","id":%q,"source":"test","type":%q%s}`, id, eventType, more)
}

// send returns the status and body of the answer, or the error, as one text.
func send(method, url, body string) string {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return err.Error()
	}
	request.Header.Set("Content-Type", events.ContentType)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return strings.TrimSpace(fmt.Sprintf("%d %s", response.StatusCode, answer))
}

func post(url, body string) string { return send(http.MethodPost, url, body) }

func (s *sandbox) sink() string { return s.sh(`printf %s "$K_SINK"`) }

// events waits until this attachment has had n events.
func (s *sandbox) events(n int) (all []event.Event) {
	s.t.Helper()
	for len(s.emitted) < n {
		s.next()
	}
	for _, record := range s.emitted {
		e, err := events.Decode(nil, record.Event)
		require.NoError(s.t, err)
		all = append(all, e)
	}
	return all
}

func TestAnAcceptedEventOutlivesTheRunner(t *testing.T) {
	s := attached(t)
	sink := s.sink()
	require.NoError(t, s.Close())
	for i := range 20 {
		require.Equal(t, "202", post(sink, structured(fmt.Sprint(i), "org.example.note", "")))
	}
	s.restart(syscall.SIGKILL)
	for i, e := range s.events(20) {
		require.Equal(t, fmt.Sprint(i), e.ID())
	}
	require.False(t, s.quiesce(), "they have not been acknowledged")
	s.Ack(s.emitted[19].Offset)
	require.True(t, s.quiesce())
}

func TestNoEventIsAcceptedOnTheWayToSleep(t *testing.T) {
	s := attached(t)
	sink := s.sink()
	require.True(t, s.quiesce())
	require.Regexp(t, "^503 .*going to sleep", post(sink, structured("late", "org.example.note", "")))
	s.attach()
	require.Equal(t, "202", post(sink, structured("awake", "org.example.note", "")))
	require.Equal(t, "awake", s.events(1)[0].ID())
}

func TestAFullOutboxRefusesEventsAndStillTakesWork(t *testing.T) {
	s := attached(t)
	sink, large := s.sink(), `,"data":"`+strings.Repeat("x", 700<<10)+`"`
	accepted := 0
	for ; ; accepted++ {
		if answer := post(sink, structured(fmt.Sprint(accepted), "org.example.note", large)); answer != "202" {
			require.Regexp(t, "^503 .*too much is waiting", answer)
			break
		}
	}
	require.Equal(t, "hi\n", s.sh("echo hi"))
	require.Len(t, s.events(1), accepted)
	require.Equal(t, "202", post(sink, structured("again", "org.example.note", large)))
}

func TestSinkRefusals(t *testing.T) {
	s := attachedWith(t, wire.Setup{MaxEventSize: 1000})
	sink, good := s.sink(), structured("1", "org.example.note", "")
	for body, want := range map[string]string{
		"not JSON":                               "^400 .*not a CloudEvent",
		structured("", "org.example.note", ""):   "^400 .*id",
		structured("1", events.TypeResult, ""):   "^403 .*may not send",
		structured("1", events.TypeState, ""):    "^403 ",
		structured("1", events.TypeOutput, ""):   "^403 ",
		structured("1", events.TypeExec, ""):     "^403 ",
		structured("1", events.TypePrompt, ""):   "^403 ",
		structured("1", events.TypeTurnDone, ""): "^400 .*causationid",

		structured("1", events.TypeTurnDone, `,"causationid":"nothing"`):                          "^409 .*nothing",
		structured("1", events.TypeSessionWake, `,"data":{"afterr":"1h"}`):                        "^400 .*afterr",
		structured("1", events.TypeSessionWake, `,"data":{"event":{"type":"dev.lullwake.exec"}}`): "^400 ",
		structured("1", events.TypeSessionClose, `,"data":{"session":"another"}`):                 "^400 .*session",
		structured("1", "org.example.note", `,"data":"`+strings.Repeat("x", 1000)+`"`):            "^413 .*1000 bytes",
	} {
		require.Regexp(t, want, post(sink, body), "%.200s", body)
	}
	require.Regexp(t, "^405 ", send(http.MethodPut, sink, good))
	require.Regexp(t, "^404 ", post(strings.Join(strings.Split(sink, "/")[:3], "/"), good))
	s.sh("true")
	require.Empty(t, s.emitted)
}

func TestEmit(t *testing.T) {
	s := attached(t)
	key := s.spawn(`set -e
		lullwake-runner emit --id a --source me --subject pr org.example.json '{"n":1}'
		echo 'some "text"' | "$LULLWAKE_RUNNER" emit org.example.text -
		lullwake-runner emit --text org.example.digits 12
		printf '\377\000' | lullwake-runner emit org.example.bytes -
		lullwake-runner emit session.suspend
		lullwake-runner emit --after 1d --name daily prompt 'look again'
		lullwake-runner emit --at 2100-01-02T03:04:05Z`)
	s.wait(key).requireEnd(t, wire.OK, "")
	all := s.events(7)
	require.Equal(t, "a me pr", all[0].ID()+" "+all[0].Source()+" "+all[0].Subject())
	for i, want := range []string{
		`org.example.json application/json {"n":1}`, "org.example.text text/plain some \"text\"\n", "org.example.digits text/plain 12",
		"org.example.bytes text/plain \xff\x00", "dev.lullwake.session.suspend  ",
	} {
		require.Equal(t, want, fmt.Sprintf("%s %s %s", all[i].Type(), all[i].DataContentType(), all[i].Data()))
		require.Equal(t, key, s.emitted[i].Key)
	}
	daily := events.Parse(all[5])
	require.Equal(t, "daily", daily.Request.(*events.SessionWake).Name)
	require.Equal(t, "dev.lullwake.prompt look again", daily.Carried.Type()+" "+string(daily.Carried.Data()))
	require.Equal(t, 2100, events.Parse(all[6]).Request.(*events.SessionWake).At.Year())

	for line, want := range map[string]string{
		"lullwake-runner emit":                                  "give the event's type",
		"lullwake-runner emit a.b --id 1":                       "give the flags first",
		"lullwake-runner emit dev.lullwake.result":              "may not send",
		"lullwake-runner emit --after soon":                     "soon",
		"K_SINK= lullwake-runner emit a.b":                      "$K_SINK is not set",
		"head -c 800000 /dev/zero | lullwake-runner emit a.b -": "put it in a file",
	} {
		require.Contains(t, string(s.exec(shell(line)).requireEnd(t, wire.Failed, "").stderr), want)
	}
	require.Len(t, s.emitted, 7)
}

func TestEmitWaitsOutTheRateLimit(t *testing.T) {
	s := attachedWith(t, wire.Setup{EventRate: 1})
	sink, accepted := s.sink(), 0
	eventually(t, "the sink refuses", func() bool {
		answer := post(sink, structured("flood", "org.example.note", ""))
		require.Regexp(t, "^202$|^429 .*eventRate", answer)
		if answer == "202" {
			accepted++
		}
		return answer != "202"
	})
	s.sh("lullwake-runner emit --id first a.b && lullwake-runner emit --id second a.b")
	all := s.events(1)[accepted:]
	require.Len(t, all, 2)
	require.Equal(t, "first second", all[0].ID()+" "+all[1].ID())
}
