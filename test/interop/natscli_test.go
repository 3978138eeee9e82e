//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/events"
)

// shell runs a script with the nats command on its path, pointed at the shared stack and at none
// of the user's own contexts.
func shell(t *testing.T, script string, env ...string) []byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Env = append(env, "PATH="+natsCLI(t)+":"+os.Getenv("PATH"), "HOME="+t.TempDir(), "NATS_URL="+shared.Stack(t).NATSURL)
	return run(t, cmd)
}

func TestTheCommandsInTheDocs(t *testing.T) {
	docs, err := os.ReadFile("../../docs/events.md")
	require.NoError(t, err)
	scripts := regexp.MustCompile("(?s)```sh\n(nats .*?)```").FindAllStringSubmatch(string(docs), -1)
	require.Len(t, scripts, 3)
	session := shared.Stack(t).Session(t, "demo")

	shell(t, scripts[0][1])
	assert.Equal(t, new("hi\n"), session.OK("1").Stdout)
	shell(t, scripts[1][1])
	assert.Equal(t, new("hi\n"), session.OK("2").Stdout)
	var status api.Reply[events.Status]
	require.NoError(t, json.Unmarshal(shell(t, scripts[2][1]), &status))
	require.NotNil(t, status.Result)
	assert.Equal(t, "demo", status.Result.Session)
}

func TestEventsPublishedByTheNATSCLI(t *testing.T) {
	session := shared.Stack(t).NewSession(t)
	data := fmt.Sprintf(`{"command":%q}`, command)
	const headers = `-H Ce-Specversion:1.0 -H "Ce-Id: $ID" -H Ce-Source:urn:cli -H Ce-Type:dev.lullwake.exec -H Ce-Correlationid:flow -H "Ce-Traceparent:$TRACE"`
	for id, script := range map[string]string{
		"plain":            `nats pub "$SUBJECT" "$EVENT"`,
		"typed":            `nats pub "$SUBJECT" -H Content-Type:application/cloudevents+json "$EVENT"`,
		"piped":            `printf '\357\273\277%s\r\n' "$EVENT" | nats pub "$SUBJECT" --force-stdin`,
		"jetstream":        `nats pub --jetstream "$SUBJECT" "$EVENT"`,
		"request":          `nats request --timeout 1m --raw "$SUBJECT" "$EVENT" | grep '"stream": *"LULLWAKE_IN"'`,
		"binary mode":      `nats pub "$SUBJECT" ` + headers + ` "$DATA"`,
		"binary and typed": `nats pub "$SUBJECT" ` + headers + ` -H 'Content-Type: application/json; charset=utf-8' "$DATA"`,
	} {
		event := fmt.Sprintf(`{"specversion":"1.0","id":%q,"source":"urn:cli","type":%q,"correlationid":"flow","traceparent":%q,"data":%s}`,
			id, events.TypeExec, traceParent, data)
		shell(t, script, "SUBJECT="+session.InSubject(), "EVENT="+event, "DATA="+data, "TRACE="+traceParent, "ID="+strings.ReplaceAll(id, " ", "%20"))
		checkRan(t, session, "urn:cli", id)
	}
}
