package gateway

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

func mac(secret, text string) []byte {
	h := hmac.New(sha256.New, []byte(secret))
	h.Write([]byte(text))
	return h.Sum(nil)
}

func (c caller) github(route, secret, event, payload string) reply {
	c.t.Helper()
	return c.with("").post("/v1/hooks/"+route, payload, "Content-Type", "application/json", "X-GitHub-Event", event,
		"X-GitHub-Delivery", rand.Text(), "X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac(secret, payload)))
}

func (c caller) standard(secret, id string, sent time.Time, payload string) reply {
	c.t.Helper()
	timestamp := strconv.FormatInt(sent.Unix(), 10)
	return c.with("").post("/v1/hooks/standard", payload, "webhook-id", id, "webhook-timestamp", timestamp,
		"webhook-signature", "v1,"+base64.StdEncoding.EncodeToString(mac(secret, id+"."+timestamp+"."+payload)))
}

func comment(repository, sender, text string) string {
	return fmt.Sprintf(`{"repository":{"id":%q},"issue":{"number":7},"sender":{"type":%q},"comment":{"body":%q}}`, repository, sender, text)
}

func TestGitHubHookIgnoresTurnsAndCloses(t *testing.T) {
	c := calling(t)
	repository := rand.Text()
	s := c.stack.Session(t, "pr-"+repository+"-7")
	deliver := func(event, payload string) reply { return c.github("github", hookSecret, event, payload) }
	payload, closed := comment(repository, "User", "$(hello)"), fmt.Sprintf(`{"action":"closed","number":7,"repository":{"id":%q}}`, repository)

	assert.Equal(t, "pong", deliver("ping", "{}").is(http.StatusOK).field("detail"))
	assert.Equal(t, "no rule matches", deliver("star", payload).is(http.StatusOK).field("detail"))
	assert.Equal(t, "rule 1 matches", deliver("issue_comment", comment(repository, "Bot", "")).is(http.StatusOK).field("detail"))
	assert.Contains(t, deliver("pull_request", closed).is(http.StatusOK).field("detail"), "no session")
	c.github("github", rivalSecret, "issue_comment", payload).problem(http.StatusUnauthorized, "bad_signature", "fits none")
	c.post("/v1/hooks/github", payload, "X-GitHub-Event", "issue_comment").problem(http.StatusUnauthorized, "bad_signature", "X-Hub-Signature-256")
	c.github("other", hookSecret, "push", "{}").problem(http.StatusNotFound, "no_route", `"other"`)
	deliver("issue_comment", `{"repository":{"id":1}}`).problem(http.StatusUnprocessableEntity, "no_session_name", "issue.number")

	first := deliver("issue_comment", payload).is(http.StatusAccepted)
	id := first.field("id")
	assert.JSONEq(t, fmt.Sprintf(`{"action":"turn","session":%q,"source":"/hooks/github","id":%q}`, s.Session, id), first.body)
	given, err := events.Decode(nil, []byte(stdout(s.OK(id))))
	require.NoError(t, err)
	assert.Equal(t, []string{events.TypePrompt, "issue_comment"}, []string{given.Type(), given.Subject()})
	assert.JSONEq(t, payload, string(given.Data()))
	assert.Equal(t, "reviewer", c.get(pathOf(s.Session)).field("profile"))
	for _, answer := range s.Answers() {
		assert.Contains(t, []string{"", id}, answer.Cause.ID, "a delivery that was ignored or refused has reached the session")
	}

	// A redelivery is answered from the record, whatever its X-GitHub-Delivery.
	undisturbed := asleep(t, s)
	assert.Equal(t, first.body, deliver("issue_comment", payload).body)
	s.AwaitResults(id, 2)
	undisturbed()

	closing := deliver("pull_request", closed).is(http.StatusAccepted)
	assert.Equal(t, "close", closing.field("action"))
	s.OK(closing.field("id"))
	s.AwaitState(events.StateClosed)
}

func TestHookNamesThatLookAlikeAreDifferentSessions(t *testing.T) {
	c := calling(t)
	sessions := map[string]bool{}
	for _, ref := range []string{"fix/a", "fix.a", "../victim.>"} {
		delivery := c.github("github", hookSecret, "push", fmt.Sprintf(`{"ref":%q}`, ref)).is(http.StatusAccepted)
		assert.Contains(t, stdout(c.stack.Session(t, delivery.field("session")).OK(delivery.field("id"))), ref[:5])
		sessions[delivery.field("session")] = true
	}
	assert.Len(t, sessions, 3)
}

func TestLargeDeliveryLosesOnlyItsLargestPart(t *testing.T) {
	c := calling(t)
	payload := comment(rand.Text(), "User", strings.Repeat("a", 2<<20))
	delivery := c.github("github", hookSecret, "issue_comment", payload).is(http.StatusAccepted)
	given := stdout(c.stack.Session(t, delivery.field("session")).OK(delivery.field("id")))
	assert.Contains(t, given, `"omitted":"comment.body"`)
	assert.Contains(t, given, `"number":7`)
}

func TestStandardWebhook(t *testing.T) {
	c := calling(t)
	ticket, old, renewed := rand.Text(), rand.Text(), rand.Text()
	s := c.stack.Session(t, "ticket-"+ticket)
	payload := fmt.Sprintf(`{"type":"ticket.updated","data":{"id":%q}}`, ticket)
	setSecret := func(file, secret string) {
		c.besideProfileFile(file, "whsec_"+base64.StdEncoding.EncodeToString([]byte(secret))+"\n")
	}

	setSecret("old.secret", "")
	c.besideProfileFile("new.secret", "")
	c.standard("", "msg_0", time.Now(), payload).problem(http.StatusServiceUnavailable, "unavailable", "no usable secret")
	setSecret("old.secret", old)
	c.standard(renewed, "msg_0", time.Now(), payload).problem(http.StatusUnauthorized, "bad_signature", "fits none")
	c.standard(old, "msg_0", time.Now().Add(-time.Hour), payload).problem(http.StatusUnauthorized, "bad_signature", "timestamp")
	c.standard(old, "msg_1", time.Now(), payload).is(http.StatusAccepted)
	assert.Contains(t, stdout(s.OK("msg_1")), `"subject":"ticket.updated"`)

	// A retry has another time and may have another secret, and is still the same work.
	undisturbed := asleep(t, s)
	setSecret("new.secret", renewed)
	c.standard(renewed, "msg_1", time.Now().Add(time.Minute), payload).is(http.StatusAccepted)
	assert.Equal(t, events.OutcomeOK, s.AwaitResults("msg_1", 2)[1].Outcome)
	undisturbed()
	assert.Empty(t, s.Results("msg_0"))

	c.standard(old, "msg_2", time.Now(), payload).is(http.StatusAccepted)
	s.OK("msg_2")
}

func TestADeliveryThatAClosedSessionRejectsIsGone(t *testing.T) {
	c := calling(t)
	repository := rand.Text()
	s := c.stack.Session(t, "pr-"+repository+"-7")
	deliver := func(text string) reply {
		return c.github("github", hookSecret, "issue_comment", comment(repository, "User", text))
	}
	s.OK(deliver("in time").is(http.StatusAccepted).field("id"))
	s.OK(s.Send(&events.SessionClose{}))
	deliver("late").problem(http.StatusGone, "session_closed", "closed")
	// Without a verdict in time, which a busy machine may miss, the gateway goes by the session's state.
	s.Await("a duplicate to be accepted", func() bool { return deliver("in time").status == http.StatusAccepted })

	// The sender can deliver it again, even before the open has been read.
	s.Send(&events.SessionOpen{Profile: "reviewer"})
	var late reply
	s.Await("the delivery to be accepted", func() bool { late = deliver("late"); return late.status == http.StatusAccepted })
	assert.Equal(t, events.OutcomeOK, s.AwaitResults(late.field("id"), 2)[1].Outcome)

	s.OK(s.Send(&events.SessionClose{}))
	s.OK(s.Send(&events.SessionOpen{Profile: "reopening"}))
	s.OK(s.Send(&events.SessionClose{}))
	s.OK(deliver("reopens").is(http.StatusAccepted).field("id"))
}

func TestEqualDispatchesEachRun(t *testing.T) {
	c := calling(t).as("victim")
	s := c.probe("victim", rand.Text())
	payload := fmt.Sprintf(`{"name":%q,"inputs":null,"workflow":"ci.yml"}`, s.Session)
	first := c.github("victim", hookSecret, "workflow_dispatch", payload).is(http.StatusAccepted).field("id")
	second := c.github("victim", hookSecret, "workflow_dispatch", payload).is(http.StatusAccepted).field("id")
	assert.Contains(t, stdout(s.OK(first)), first)
	assert.NotContains(t, stdout(s.OK(second)), first)
}

func TestADeliveryThatIsRejectedAtOnceSaysWhy(t *testing.T) {
	c := calling(t)
	repository := rand.Text()
	s := c.stack.Session(t, "pr-"+repository+"-7")
	s.Run("true")
	// The gateway waits only briefly for a verdict, which a busy machine may miss.
	var answer reply
	for range 10 {
		if answer = c.github("github", hookSecret, "issue_comment", comment(repository, "User", "")); answer.status != http.StatusAccepted {
			break
		}
	}
	answer.problem(http.StatusUnprocessableEntity, "conflict", "reviewer")
}
