package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/events"
)

func hookWith(t *testing.T, signature, rules string) catalog.Hook {
	t.Helper()
	catalog, err := catalog.Parse(fmt.Appendf(nil, "hooks: {h: {signature: %s, secretEnv: S, rules: %s}}", signature, rules), catalog.DefaultProfile())
	require.NoError(t, err)
	hook, _ := catalog.Hook("h")
	return hook
}

func keys(t *testing.T, hook catalog.Hook, secret string) [][]byte {
	t.Helper()
	key, err := keyOf(hook.Signature, secret)
	require.NoError(t, err)
	return [][]byte{[]byte("an older secret"), key}
}

func deliver(t *testing.T, hook catalog.Hook, event, body string, guid ...string) *Delivery {
	t.Helper()
	mac := hmac.New(sha256.New, []byte("s"))
	mac.Write([]byte(body))
	header := http.Header{"X-Github-Event": {event}, "X-Github-Delivery": guid, "X-Hub-Signature-256": {fmt.Sprintf("sha256=%x", mac.Sum(nil))}}
	d, err := Open(hook, keys(t, hook, "s"), header, []byte(body), time.Time{})
	require.NoError(t, err)
	return d
}

// The secret, body and signature are GitHub's published example.
func TestGitHubSignature(t *testing.T) {
	const secret, body = "It's a Secret to Everybody", "Hello, World!"
	const signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
	hook := hookWith(t, "github", "{action: ignore}")
	open := func(secret, body, signature string) error {
		_, err := Open(hook, keys(t, hook, secret), http.Header{"X-Github-Event": {"push"}, "X-Hub-Signature-256": {signature}}, []byte(body), time.Time{})
		return err
	}
	// The body is parsed only once its signature is good.
	assert.EqualError(t, open(secret, body, signature), "the payload is not a JSON object")
	assert.EqualError(t, open("\uFEFF"+secret+"\r\n", body, signature), "the payload is not a JSON object")

	assert.ErrorContains(t, open(secret+"!", body, signature), "fits none")
	assert.ErrorContains(t, open(secret, body+"\n", signature), "fits none")
	assert.ErrorContains(t, open(secret, body, signature[:len(signature)-2]), "fits none")
	assert.ErrorContains(t, open(secret, body, "sha256="), "fits none")
	assert.ErrorContains(t, open(secret, body, strings.TrimPrefix(signature, "sha256=")), "malformed")
}

// The values are the test vector of the Standard Webhooks libraries.
func TestStandardSignature(t *testing.T) {
	const id, timestamp, body = "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", `{"test": 2432232314}`
	const secret, signature = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
	hook := hookWith(t, "standard", "{action: ignore}")
	open := func(id, timestamp, signature, body string, late time.Duration) error {
		header := http.Header{"Webhook-Id": {id}, "Webhook-Timestamp": {timestamp}, "Webhook-Signature": {signature}}
		_, err := Open(hook, keys(t, hook, secret), header, []byte(body), time.Unix(1614265330, 0).Add(late))
		return err
	}
	assert.NoError(t, open(id, timestamp, signature, body, 5*time.Minute))
	assert.NoError(t, open(id, timestamp, "v1a,AAAA v1,AAAA v1,! "+signature, body, 0))

	assert.ErrorContains(t, open(id+"x", timestamp, signature, body, 0), "fits none")
	assert.ErrorContains(t, open(id, "1614265331", signature, body, 0), "fits none")
	assert.ErrorContains(t, open(id, timestamp, signature, body+" ", 0), "fits none")
	assert.ErrorContains(t, open(id, timestamp, "v2"+signature[2:], body, 0), "v1 signature")
	assert.ErrorContains(t, open(id, timestamp, signature, body, 301*time.Second), "timestamp")
	assert.ErrorContains(t, open(id, timestamp, signature, body, -301*time.Second), "timestamp")
}

func TestFormAndJSONAreTheSameDelivery(t *testing.T) {
	const payload = `{"text":"a+b & c"}`
	hook := hookWith(t, "github", "{action: ignore}")
	assert.Equal(t, deliver(t, hook, "push", payload), deliver(t, hook, "push", "payload="+url.QueryEscape(payload)))
	assert.NotEqual(t, deliver(t, hook, "push", payload).id, deliver(t, hook, "push", "{}").id)
}

func TestRules(t *testing.T) {
	const payload = `{"action":"created","id":9007199254740993,"draft":false,"gone":null,"pr":{},"labels":[{"name":"bug"},{"name":"agent"}]}`
	for conditions, want := range map[string]bool{
		`event: [push, issue_comment]`:             true,
		`event: issue*`:                            true,
		`event: issue`:                             false,
		`when: {action: [edited, created]}`:        true,
		`when: {action: created, draft: true}`:     false,
		`when: {draft: false}`:                     true,
		`when: {id: 9007199254740993}`:             true,
		`when: {id: 9007199254740992}`:             false,
		`when: {pr: "*"}`:                          true,
		`when: {gone: "*"}`:                        false,
		`when: {action.deeper: "*"}`:               false,
		`when: {labels.name: agent}`:               true,
		`when: {labels.0.name: agent}`:             false,
		`unless: {missing: "*"}`:                   true,
		`unless: {missing: "*", labels.name: bug}`: false,
	} {
		hook := hookWith(t, "github", "[{action: turn, session: a, "+conditions+"}, {action: close, session: b}]")
		rule, _ := deliver(t, hook, "issue_comment", payload).Match()
		assert.Equal(t, want, rule.Action == catalog.ActionTurn, conditions)
	}
}

func TestSessionNamesAreValidAndNeverCollide(t *testing.T) {
	hook := hookWith(t, "github", `{action: turn, session: "{a}-{b}"}`)
	nameOf := func(a, b any) (string, error) {
		return (&Delivery{payload: map[string]any{"a": a, "b": b}}).Session(hook.Rules[0].Session)
	}
	// Names are stored, so these must never change.
	for want, fields := range map[string][2]string{"Shop-7": {"Shop", "7"}, "acme-shop-7_gaqsl6aaiyaxh6cacqe4k4bz": {"acme/shop", "7"}} {
		name, err := nameOf(fields[0], fields[1])
		require.NoError(t, err)
		assert.Equal(t, want, name)
	}

	hashed, _ := nameOf("a/b", "a")
	long := strings.Repeat("a", 127)
	values := []string{
		"a", "A", "b", "-", "--", "a-", "-b", "a-b", "a--b", "a_b", "a.b", "a/b", "a b", "a(2f)b", "2f", "é", "e\u0301", "*", ">", "../a", "\x00", "\n",
		long[:126], long, long + "a", long + "b", hashed, hashed[len("a-b-"):],
	}
	taken := map[string][2]string{}
	for _, a := range values {
		for _, b := range values {
			name, err := nameOf(a, b)
			require.NoError(t, err)
			require.NoError(t, events.Address{Tenant: "t", Session: name}.Validate())
			require.NotEqual(t, "-", name[:1])
			require.NotContains(t, taken, name, "%q and %q", a, b)
			taken[name] = [2]string{a, b}
		}
	}
	for _, unusable := range []any{nil, "", map[string]any{}, []any{"x", "y"}} {
		_, err := nameOf("a", unusable)
		assert.ErrorContains(t, err, "no single value at b")
	}
}

func TestPayloadIsCutToFitTheSameWayEachTime(t *testing.T) {
	hook, filler := hookWith(t, "github", "{action: ignore}"), strings.Repeat("x", 1000)
	payload := fmt.Sprintf(`{"id":9007199254740993,"b":%[1]q,"a":{"x,y":[%[1]q,%[1]q]},"c":%[1]q}`, filler)
	for range 10 {
		e, err := deliver(t, hook, "push", payload).Turn("", envelopeRoom+1500)
		require.NoError(t, err)
		assert.Equal(t, `{"a":{},"c":"`+filler+`","id":9007199254740993}`, string(e.Data()))
		assert.Equal(t, "a.x?y,b", e.Extensions()["omitted"])
	}
	_, err := deliver(t, hook, "push", payload).Turn("", envelopeRoom+10)
	assert.ErrorContains(t, err, "maxEventSize")
}

func TestWhatTellsGitHubsDeliveriesApart(t *testing.T) {
	for _, c := range []struct {
		keys, event, body string
		apart             bool
	}{
		{"", "workflow_dispatch", `{"inputs":null}`, true},
		{"", "repository_dispatch", `{"client_payload":{}}`, true},
		{"", "issue_comment", `{"comment":{}}`, false},
		{"", "workflow_dispatch", `{"comment":{}}`, false},
		{", identifyBy: delivery", "issue_comment", `{"comment":{}}`, true},
		{", identifyBy: payload", "workflow_dispatch", `{"inputs":null}`, false},
	} {
		hook := hookWith(t, "github"+c.keys, "{action: ignore}")
		id := func(guid string) string { return deliver(t, hook, c.event, c.body, guid).id }
		assert.Equal(t, id("one"), id("one"), "%+v", c)
		assert.Equal(t, c.apart, id("one") != id("two"), "%+v", c)
	}
}
