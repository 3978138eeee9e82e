//go:build interop

package interop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// notes returns the id and data of each org.example.note, which must all have the given cause.
func notes(t *testing.T, session *harness.Session, cause string) (all []string) {
	t.Helper()
	for _, answer := range session.Answers() {
		if e := answer.Event; e.Type() == "org.example.note" {
			assert.Equal(t, session.Source()+" "+cause, e.Source()+" "+answer.Cause.ID)
			assert.Equal(t, "2", fmt.Sprint(e.Extensions()["attempt"]), e.ID())
			all = append(all, e.ID()+" "+string(e.Data()))
		}
	}
	return all
}

func TestAHarnessMadeWithTheNPMPackage(t *testing.T) {
	t.Parallel()
	stack, agent := shared.Stack(t), node(t, "agent.js")
	profile := fmt.Sprintf("harness: {kind: http, command: [%q, agent.js], cwd: %q}", agent.Path, agent.Dir)
	session := harness.Probe(t, stack.Conn, events.Address{Tenant: stack.AddTenant(t, catalog.DefaultNamespace, profile), Session: "npm"})

	turn := session.Send(&events.Prompt{Data: []byte(`{"say":"é 100%"}`)})
	assert.JSONEq(t, `{"heard":"dev.lullwake.prompt"}`, string(session.OK(turn).Reply))
	var want []string
	for _, mode := range []string{"binary", "structured"} {
		want = append(want, mode+`-object {"say":"é 100%"}`, mode+"-text é 100%", mode+"-bytes \xff\x00")
	}
	assert.Equal(t, want, notes(t, session, turn))
	session.OK(session.Send(&events.SessionClose{}))
}

func TestCurlPostsToTheSink(t *testing.T) {
	t.Parallel()
	session := shared.Stack(t).NewSession(t)
	const (
		curl   = `curl -s -o /dev/null -w '%{http_code} ' "$K_SINK" `
		binary = curl + `-H 'ce-specversion: 1.0' -H 'ce-source: curl' -H 'ce-attempt: 2' `
		note   = binary + `-H 'ce-type: org.example.note' `
	)
	id := session.Exec(strings.Join([]string{
		note + `-H 'ce-id: binary' -H 'Content-Type: application/json' -d '{"n":1}'`,
		note + `-H 'ce-id: untyped' -d 'a=b'`,
		"printf chunked | " + note + `-H 'ce-id: piped' -H 'Content-Type: text/plain' -X POST -T -`,
		curl + `-H 'Content-Type: application/cloudevents+json' -d '{"specversion":"1.0","id":"structured","source":"curl","type":"org.example.note","attempt":2,"data":[1]}'`,
		binary + `-H 'ce-id: alarm' -H 'ce-type: dev.lullwake.session.wake' -H 'Content-Type: application/json' -d '{"after":"1h"}'`,
		binary + `-H 'ce-id: result' -H 'ce-type: dev.lullwake.result' -H 'Content-Type: application/json' -d '{"outcome":"ok"}'`,
		"head -c 2000000 /dev/zero | " + note + `-H 'ce-id: large' --data-binary @-`,
		curl + "-d hello",
		curl,
	}, "\n"))
	require.Equal(t, new("202 202 202 202 202 403 413 400 405 "), session.OK(id).Stdout)
	assert.Equal(t, []string{`binary {"n":1}`, "untyped a=b", "piped chunked", "structured [1]"}, notes(t, session, id))
	session.OK("alarm")
}
