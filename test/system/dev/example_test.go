//go:build !cluster && !interop

package dev

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func TestPullRequestAgentExample(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"git", "jq", "curl", "openssl"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("the example needs %s", tool)
		}
	}
	example := t.TempDir()
	require.NoError(t, os.CopyFS(example, os.DirFS("../../../examples/pr-agent")))
	require.NoError(t, os.WriteFile(filepath.Join(example, "webhook.secret"), []byte(rand.Text()+"\n"), 0o600))
	f := newFolder(t)
	session := f.start("--config", filepath.Join(example, "profiles.yaml")).session("pr-1-7")

	// call runs a program as the README's reader does, and reads the JSON that it prints.
	call := func(into any, program string, args ...string) {
		t.Helper()
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env, cmd.Stderr = example, append(harness.Environ(), "LULLWAKE_DIR="+f.dir), t.Output()
		output, err := cmd.Output()
		require.NoError(t, err, "%s", output)
		if into != nil {
			require.NoError(t, json.Unmarshal(output, into))
		}
	}
	var delivery struct{ ID string }
	comment := func(text string) (steps []string, said string) {
		call(&delivery, "./github.sh", "comment", text)
		session.OK(delivery.ID)
		assert.Equal(t, "requested", session.AwaitState(events.StateSuspended).Reason)
		for _, answer := range session.Answers() {
			var progress struct{ Step string }
			if answer.Event.Type() == "com.example.pr.progress" && answer.Cause.ID == delivery.ID {
				require.NoError(t, answer.Event.DataAs(&progress))
				steps = append(steps, progress.Step)
			}
		}
		return steps, string(session.Output(delivery.ID, events.Stdout))
	}

	call(nil, "./github.sh", "push", "cart.go")
	steps, said := comment("Please take a look.")
	assert.Equal(t, []string{"cloning", "fetching", "reviewing"}, steps)
	assert.Equal(t, "Changed since I last looked:\ncart.go\n", said)

	call(nil, "./github.sh", "push", "tax.go")
	before := time.Now()
	steps, said = comment("And `now`?\n$(exit 1)")
	assert.Equal(t, []string{"fetching", "reviewing"}, steps)
	assert.Equal(t, "Changed since I last looked:\ntax.go\n", said)

	var status events.Status
	call(&status, harness.Binary(t, "lullwake"), "status", "pr-1-7", "-o", "json")
	require.Len(t, status.Alarms, 1)
	assert.WithinRange(t, status.Alarms[0].At.Add(-24*time.Hour), before.Truncate(time.Second), time.Now())

	// Tomorrow is brought forward by an alarm of the same name.
	session.OK(session.Send(&events.SessionWake{Name: status.Alarms[0].Name, At: time.Now(), Event: []byte(`{"type":"com.example.pr.reminder"}`)}))
	session.AwaitState(events.StateSuspended)
	var output []byte
	for _, answer := range session.Answers() {
		if answer.Output != nil {
			output = append(output, answer.Output.Bytes()...)
		}
	}
	assert.Contains(t, string(output), "There has been no comment since: \"And `now`?")

	call(&delivery, "./github.sh", "close")
	session.AwaitState(events.StateClosed)
	steps, _ = comment("It is open again.")
	assert.Contains(t, steps, "cloning", "the checkout outlived the pull request")
}
