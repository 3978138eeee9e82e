package contract

import (
	"crypto/rand"
	"encoding/json"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// recorder holds all of a session's traffic to the AsyncAPI file and notes which messages it saw.
type recorder struct {
	t       *testing.T
	spec    *spec
	conn    *nats.Conn
	traffic chan *nats.Msg
	seen    map[string]bool
}

func record(t *testing.T, conn *nats.Conn, a events.Address) *recorder {
	r := &recorder{t: t, spec: loadSpec(t), conn: conn, traffic: make(chan *nats.Msg, 4096), seen: map[string]bool{}}
	for _, subject := range []string{a.InSubject(), a.ControlSubject(), a.OutFilter(), a.DeadSubject()} {
		subscription, err := conn.ChanSubscribe(subject, r.traffic)
		require.NoError(t, err)
		t.Cleanup(func() { _ = subscription.Unsubscribe() })
	}
	require.NoError(t, conn.Flush())
	return r
}

func (r *recorder) check(channel string, msg *nats.Msg) {
	r.t.Helper()
	message, err := r.spec.match(r.t, channel, msg.Header, msg.Data)
	assert.NoError(r.t, err)
	r.seen[channel+"/"+message] = true
}

// drain checks what has passed so far. Input that is wrong on purpose must fit no message.
func (r *recorder) drain() {
	require.NoError(r.t, r.conn.Flush())
	for len(r.traffic) > 0 {
		msg := <-r.traffic
		channel := r.spec.channelOf(r.t, msg.Subject)
		if channel == "in" && judge(string(msg.Data)) != nil {
			_, err := r.spec.match(r.t, channel, msg.Header, msg.Data)
			assert.Error(r.t, err, "%s", msg.Data)
			continue
		}
		r.check(channel, msg)
		if strings.HasPrefix(msg.Subject, "lullwake.out.") {
			assert.Equal(r.t, events.ContentType, msg.Header.Get("Content-Type"), msg.Subject)
		}
	}
}

func ask[T any](r *recorder, subject, request string) (reply api.Reply[T]) {
	r.t.Helper()
	channel := r.spec.channelOf(r.t, subject)
	r.check(channel, &nats.Msg{Data: []byte(request)})
	msg, err := r.conn.Request(subject, []byte(request), harness.Patience)
	require.NoError(r.t, err)
	r.check(r.spec.replyChannel(channel), msg)
	require.NoError(r.t, json.Unmarshal(msg.Data, &reply))
	return reply
}

func TestRealTrafficFitsTheAsyncAPIFile(t *testing.T) {
	t.Parallel()
	stack := shared.Stack(t)
	session := stack.NewSession(t)
	r := record(t, stack.Conn, session.Address)

	send := func(subject, shortType, data string) string {
		id := rand.Text()
		body := with(t, with(t, envelope(id, shortType), "data", data), "correlationid", `"story"`)
		require.NoError(t, session.Publish(&nats.Msg{Subject: subject, Data: []byte(body)}))
		return id
	}
	expect := func(id, want string) events.Result {
		t.Helper()
		result := session.Result(id)
		require.Equal(t, want, strings.TrimSpace(string(result.Outcome)+" "+result.Reason), result.Message)
		return result
	}
	do := func(shortType, data, want string) events.Result {
		t.Helper()
		return expect(send(session.InSubject(), shortType, data), want)
	}

	do("session.open", `{"idleTimeout":"1h","env":{"A":"b"},"labels":{"test":"traffic"}}`, "ok")
	do("exec", `{"command":"echo $A; printf '\\377' >&2; ln -s d link; head -c 2000000 /dev/zero > large"}`, "ok")
	do("exec", `{"command":"exit 3"}`, "failed")
	do("exec", `{"command":"kill -9 $$"}`, "failed signal")
	do("exec", `{"command":["sleep","60"],"timeout":0.1}`, "timeout")
	do("exec", `{"cmd":"ls"}`, "rejected invalid_event")

	do("file.write", `{"path":"d/text","text":"one","mode":"600"}`, "ok")
	do("file.write", `{"path":"d/bytes","base64":"/wA="}`, "ok")
	do("file.edit", `{"path":"d/text","old":"one","new":"two"}`, "ok")
	assert.Equal(t, new("two"), do("file.read", `{"path":"d/text"}`, "ok").Text)
	assert.Equal(t, []byte{0xff, 0}, do("file.read", `{"path":"d/bytes"}`, "ok").Base64)
	large, err := json.Marshal(do("file.read", `{"path":"large"}`, "ok").Object)
	require.NoError(t, err)
	do("file.write", `{"path":"copy","object":`+string(large)+`}`, "ok")
	assert.Len(t, do("file.list", `{"recursive":true}`, "ok").Entries, 6)
	do("file.remove", `{"path":"d","recursive":true}`, "ok")
	do("file.read", `{"path":"d/text"}`, "failed not_found")

	for _, subject := range []string{session.InSubject(), session.ControlSubject()} {
		running := send(session.InSubject(), "exec", `{"command":"echo started; sleep 60"}`)
		session.AwaitOutput(running, "started")
		expect(send(subject, "cancel", `{"id":"`+running+`"}`), "ok")
		expect(running, "cancelled")
		expect(send(subject, "cancel", `{"id":"`+running+`"}`), "ok already_finished")

		now := func(shortType, fields string) string { return send(subject, shortType, `{`+fields+`,"queue":false}`) }
		reading := `"id":"` + now("exec", `"command":"cat","tty":{"rows":24,"cols":80}`) + `"`
		expect(send(subject, "process.input", `{`+reading+`,"text":"a","offset":0}`), "ok")
		expect(send(subject, "process.input", `{`+reading+`,"text":"c","offset":2}`), "failed wrong_offset")
		assert.Len(t, expect(send(subject, "process.list", `{`+reading+`}`), "ok").Processes, 1)
		expect(send(subject, "process.signal", `{`+reading+`,"signal":"HUP"}`), "ok")

		for _, call := range [][2]string{
			{"file.mkdir", `"path":"w"`}, {"file.write", `"path":"w/a","text":"a"`}, {"file.edit", `"path":"w/a","old":"a","new":"b"`},
			{"file.move", `"path":"w/a","to":"w/b"`}, {"file.stat", `"path":"w/b"`}, {"file.read", `"path":"w/b"`}, {"file.list", `"path":"w"`},
			{"code.run", `"code":"echo hi","language":"bash"`}, {"code.end", `"language":"bash"`},
		} {
			expect(now(call[0], call[1]), "ok")
		}
		watch := now("file.watch", `"path":"w"`)
		do("file.write", `{"path":"w/c","text":""}`, "ok")
		session.Await("a change", func() bool {
			r.drain()
			return r.seen["output/fileChange"]
		})
		expect(now("file.remove", `"path":"w","recursive":true`), "ok")
		expect(watch, "failed not_found")
	}
	snapshot := `{"snapshot":"` + do("snapshot.create", `{"name":"traffic"}`, "ok").Snapshot + `"}`
	do("snapshot.restore", snapshot, "ok")
	assert.NotNil(t, ask[api.SnapshotPage](r, api.SnapshotsSubject(session.Tenant, api.OpSnapshotList), `{}`).Result)
	for _, operation := range []string{api.OpSnapshotDescribe, api.OpSnapshotDelete} {
		assert.NotNil(t, ask[events.Snapshot](r, api.SnapshotsSubject(session.Tenant, operation), snapshot).Result)
	}
	do("cancel", `{"id":"unknown"}`, "failed not_found")

	do("prompt", `"hello"`, "rejected no_harness")
	do("session.wake", `{"after":"1d","name":"tomorrow","event":{"type":"com.example.tick"}}`, "ok")
	do("session.suspend", "", "ok")
	do("session.wake", "", "ok")
	expect(send(session.ControlSubject(), "session.suspend", `{"force":true}`), "ok")
	session.SendRaw(nil, []byte(`{"specversion":"1.0","id":"ping","source":"me","type":"com.example.ping","data":[1]}`))
	expect("ping", "ok")
	deadLetter(t, stack.Conn, session, nil, "not an event")

	status := ask[events.Status](r, api.StatusSubject(session.Address), "").Result
	require.NotNil(t, status)
	denyEgress(t, stack, session, status.OpenedAt)
	absent := ask[events.Status](r, api.StatusSubject(events.Address{Tenant: session.Tenant, Session: "absent"}), "")
	require.NotNil(t, absent.Error)
	assert.Equal(t, api.CodeNotFound, absent.Error.Code)
	list := ask[api.ListPage](r, api.ListSubject(session.Tenant), `{"labels":{"test":"traffic"}}`)
	require.NotNil(t, list.Result)
	assert.NotEmpty(t, list.Result.Sessions)
	assert.NotEmpty(t, ask[api.Totals](r, api.TotalsSubject(session.Tenant), "").Result)
	used := ask[api.UsagePage](r, api.UsageSubject(session.Tenant), `{"by":"label:test","step":"1d"}`)
	require.NotNil(t, used.Result)
	assert.NotEmpty(t, used.Result.Rows)
	replay := ask[api.ReplayPage](r, api.ReplaySubject(session.Address), `{"work":{"source":"me","id":"ping"},"wait":"1s"}`)
	require.NotNil(t, replay.Result)
	assert.NotEmpty(t, replay.Result.Events)
	history := ask[events.History](r, api.HistorySubject(session.Address), `{"limit":200}`)
	require.NotNil(t, history.Result)
	assert.NotEmpty(t, history.Result.Ended)

	do("session.close", "", "ok")
	do("session.wake", "", "rejected session_closed")
	do("session.open", "", "ok")
	expect(send(session.ControlSubject(), "session.close", `{"force":true}`), "ok")
	assert.NotEmpty(t, ask[api.AuditPage](r, api.AuditSubject(session.Tenant), `{"session":"`+session.Session+`"}`).Result.Entries)
	do("session.purge", "", "ok")
	expect(send(session.ControlSubject(), "session.purge", ""), "ok")

	r.drain()
	for name, channel := range r.spec.Channels {
		for message := range channel.Messages {
			assert.True(t, r.seen[name+"/"+message], "no %s passed on the channel %s", message, name)
		}
	}
}

// deadLetter sends a message, requires that it comes back intact as a dead letter, and returns the cause.
func deadLetter(t *testing.T, conn *nats.Conn, session *harness.Session, header nats.Header, body string) string {
	t.Helper()
	subscription, err := conn.SubscribeSync(session.DeadSubject())
	require.NoError(t, err)
	defer func() { _ = subscription.Unsubscribe() }()
	session.SendRaw(header, []byte(body))
	msg, err := subscription.NextMsg(harness.Patience)
	require.NoError(t, err)
	require.Equal(t, body, string(msg.Data))
	return msg.Header.Get(events.ErrorHeader)
}
