package cli_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
)

func TestSnapshotCommands(t *testing.T) {
	u := newUser(t)
	list := func(args ...string) []events.Snapshot {
		return decode[[]events.Snapshot](t, u.command(append([]string{"snapshot", "ls", u.name, "-o", "json"}, args...)...).ok())
	}
	u.sh("echo one > f")
	id := strings.TrimSpace(u.command("snapshot", "create", u.name, "--name", "v1", "--ttl", "1d", "-l", "kind=good").ok())
	u.sh("echo two > f")
	second := decode[events.Result](t, u.command("snapshot", "create", u.name, "-o", "json").ok())
	assert.EqualValues(t, 4, *second.Size)

	require.Len(t, list(), 2)
	good := list("-l", "kind=good")
	require.Len(t, good, 1)
	assert.Equal(t, id, good[0].ID)
	assert.WithinDuration(t, good[0].CreatedAt.Add(24*time.Hour), good[0].ExpiresAt, time.Minute)
	assert.Regexp(t, id+` +`+u.name+` +v1 .* in 23h .*kind=good\n`+second.Snapshot, u.command("snapshot", "ls", u.name).ok())
	assert.Regexp(t, `Name: +v1\n`, u.command("snapshot", "show", u.name+"/v1").ok())
	assert.Contains(t, u.command("__complete", "rollback", u.name, "v").ok(), "v1\t")

	assert.Contains(t, u.command("rollback", u.name, "v1").ok(), id)
	assert.Equal(t, "one\n", u.sh("cat f"))
	assert.Contains(t, u.command("rollback", u.name, "never-taken").fails(1), "lullwake snapshot ls")

	a, b, c := userOf(t, u.stack), userOf(t, u.stack), userOf(t, u.stack)
	assert.Equal(t, a.name+" is open\n"+b.name+" is open\n", u.command("fork", u.name, a.name, b.name, "-e", "TRY=1").ok())
	assert.Equal(t, "one\n1\n", b.sh("cat f; echo $TRY; echo mine > f"))
	assert.Contains(t, u.command("fork", u.name, b.name).fails(1), b.name+": rejected (conflict)")
	assert.Equal(t, "mine\n", b.sh("cat f"))
	assert.Len(t, list(), 2, "a fork has left its snapshot")
	creates := 0
	for _, answer := range u.probe.Answers() {
		if answer.Result != nil && answer.Result.Added != nil {
			creates++
		}
	}
	assert.Equal(t, 4, creates, "each fork takes one snapshot")
	u.command("open", c.name, "--from", second.Snapshot).ok()
	assert.Equal(t, "two\n", c.sh("cat f"))

	// A fork that is interrupted while it waits its turn leaves nothing.
	blocker := u.probe.Exec("echo blocking; " + untilGo)
	u.probe.AwaitOutput(blocker, "blocking")
	stored := u.inputSequence()
	interrupted := u.command("fork", u.name, u.name+"-never").start()
	u.probe.Await("the fork's event", func() bool { return u.inputSequence() > stored })
	interrupted.interrupt().exits(130)
	u.probe.OK(u.probe.Send(&events.Cancel{ID: blocker}))
	u.sh("true")

	u.command("snapshot", "rm", id, second.Snapshot).ok()
	assert.Empty(t, list())
	assert.Contains(t, u.command("snapshot", "show", id).fails(1), "no such snapshot")
}

// inputSequence is that of the session's last event.
func (u *user) inputSequence() uint64 {
	js, err := u.stack.Conn.JetStream()
	require.NoError(u, err)
	last, err := js.GetLastMsg(events.InStream, u.probe.InSubject())
	require.NoError(u, err)
	return last.Sequence
}

func TestMCPSnapshotTools(t *testing.T) {
	m := newUser(t).modelOverHTTP()
	m.sh("echo one > f")
	id := m.ok("snapshot", arguments{"name": "v1", "ttl": "1h"}).fields["snapshot"]
	m.sh("echo two > f")
	assert.Equal(t, id, m.ok("rollback", arguments{"snapshot": "v1"}).fields["snapshot"])
	assert.Equal(t, "one\n", m.sh("cat f"))
	assert.Contains(t, m.ok("snapshot_list", nil).text, `"name":"v1"`)

	fork := userOf(t, m.stack)
	m.ok("session_open", arguments{"session": fork.name, "from": id})
	assert.Equal(t, "one\n", fork.sh("cat f"))
	m.ok("snapshot_delete", arguments{"snapshot": "v1"})
	assert.Contains(t, m.call("rollback", arguments{"snapshot": id}, true).text, "not_found")
}
