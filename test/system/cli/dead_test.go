//go:build !cluster

package cli_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

func jetStream(t *testing.T, conn *nats.Conn) jetstream.JetStream {
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(harness.Patience))
	require.NoError(t, err)
	return js
}

type letter struct {
	Sequence                        int
	Tenant, Session, Subject, Error string
	Size                            int
	Headers                         nats.Header
	Text                            *string
	Base64                          []byte
}

func (u *user) letters(args ...string) []letter {
	u.Helper()
	return decode[[]letter](u, u.command(append([]string{"dead", "ls", "-o", "json"}, args...)...).ok())
}

// kill publishes a message that is no usable event, and returns its dead letter's sequence.
// A test uses each subject for one letter at a time.
func (u *user) kill(subject string, header nats.Header, body string) string {
	u.Helper()
	require.NoError(u, u.probe.Publish(&nats.Msg{Subject: subject, Header: header, Data: []byte(body)}))
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(100 * time.Millisecond) {
		for _, l := range u.letters() {
			if l.Subject == subject {
				return fmt.Sprint(l.Sequence)
			}
		}
		require.True(u, time.Now().Before(deadline), "no dead letter from %s", subject)
	}
}

func (u *user) dead(args ...string) *run { return u.command(append([]string{"dead"}, args...)...) }

func (u *user) replay(sequence, correction string) *run {
	return u.dead("replay", sequence, "--file", "-").with(strings.NewReader(correction))
}

func execEvent(attributes, command string) string {
	return fmt.Sprintf(`{%s"type":"dev.lullwake.exec","data":{"command":%q}}`, attributes, command)
}

func TestADeadLetterStaysText(t *testing.T) {
	u := newUser(t)
	const controls, body = `[\x00-\x09\x0b-\x1f\x7f-\x{9f}\x{202e}]`, "\x1b[2J\a\r\u009b\u202e\x00\xff\nError:     forged"
	subject := "lullwake.in.default." + u.name + "\u202e"
	sequence := u.kill(subject, nats.Header{"X-Note": {"\x1b]0;title\a"}, "Lullwake-Error": {"forged"}}, body)

	shown, asJSON := u.dead("show", sequence).ok(), u.dead("show", sequence, "-o", "json").ok()
	assert.NotRegexp(t, controls, shown+asJSON+u.dead("ls").ok()+u.dead("ls", "-o", "json").ok()+u.dead("replay", sequence).fails(1))
	assert.Contains(t, shown, `X-Note: \x1b]0;title\a`)
	assert.Contains(t, shown, `  \x1b[2J\a\r\u009b\u202e\x00\xff`+"\n  Error:     forged\n")
	assert.Regexp(t, `(?m)^Error: +session .* must be 1 to 128`, shown)
	assert.Equal(t, body, string(decode[letter](t, asJSON).Base64))
	assert.Equal(t, body, u.dead("show", sequence, "--raw").ok())

	screen, tty, err := pty.Open()
	require.NoError(t, err)
	defer screen.Close()
	defer tty.Close()
	onTerminal := u.dead("show", sequence, "--raw")
	onTerminal.Stdout = tty
	go func() { _, _ = io.Copy(&onTerminal.stdout, screen) }()
	onTerminal.start().awaitStdout(`\x1b[2J\a`).exits(0)
}

func TestDeadLettersAreListedByTenantAndPage(t *testing.T) {
	u := newUser(t)
	tenant := harness.UniqueName()
	first, second := u.kill("lullwake.in."+tenant+".a", nil, "one"), u.kill("lullwake.ctl."+tenant+".b", nil, "")
	assert.Regexp(t, `^SEQUENCE +AGE +SESSION +BYTES +ERROR\n`+first+` +\d+\w +`+tenant+`/a +3 +\S.*\n`+second+` .*\n$`, u.dead("ls", "--tenant", tenant).ok())
	assert.Contains(t, u.dead("ls", "--tenant", tenant, "--limit=1").exits(0).stderr.String(), "--after "+first)
	rest := u.letters("--tenant", tenant, "--after", first)
	require.Len(t, rest, 1)
	assert.Equal(t, "b", rest[0].Session)
	assert.Equal(t, "one", *decode[letter](t, u.dead("show", first, "-o", "json").ok()).Text)

	assert.Contains(t, u.dead("show", "999999").fails(1), "lullwake dead ls")
	assert.Contains(t, u.dead("ls", "--tenant", "*").fails(1), "must be 1 to 128")
	for _, mistake := range []string{"lss", "show 0", "show x", "replay 1 2 --file f", "replay 1 --to demo", "show 1 --raw -o json"} {
		u.dead(strings.Fields(mistake)...).exits(2)
	}
}

func TestReplayingACorrection(t *testing.T) {
	u := newUser(t)
	const name = `"specversion":"1.0","source":"ci","id":"50%41",`
	sequence := u.kill(u.probe.InSubject(), nil, execEvent(name+`"time":"noon",`, "echo x >> f"))

	assert.Contains(t, u.dead("replay", sequence).fails(1), "give that with --file")
	assert.Contains(t, u.replay(sequence, "{").fails(1), "line 1")
	assert.Contains(t, u.replay(sequence, execEvent(`"id":"other",`, "true")).fails(1), `must keep the id "50%41"`)
	assert.Contains(t, u.replay(sequence, execEvent("", "true")+execEvent(`"id":"2",`, "true")).fails(1), "2 events")
	assert.Contains(t, u.dead("replay", sequence, "--to", "default/other").fails(1), "can go nowhere else")
	assert.Regexp(t, "unknown_profile.*the letter is kept", u.replay(sequence, execEvent(`"profile":"none",`, "true")).fails(1))

	// The producer has corrected it too.
	u.command("send", u.name, "--wait").with(strings.NewReader(execEvent(name, "echo x >> f"))).ok()
	assert.Equal(t, sequence+"  default/"+u.name+"  50%41  ok, exit code 0\n", u.replay(sequence, execEvent("", "echo x >> f")).ok())
	assert.Contains(t, u.replay(sequence, execEvent("", "echo x >> f")).fails(1), "no such dead letter")

	sequence = u.kill(u.probe.InSubject(), nats.Header{"ce-specversion": {"1.0"}, "CE-ID": {"a%20b"}}, `{"source":"data's own"}`)
	assert.Contains(t, u.replay(sequence, execEvent("", "echo y >> f; false")).ok(), "  a b  failed, exit code 1")
	u.dead("show", sequence).exits(1)
	assert.Equal(t, "x\ny\n", u.sh("cat f"))
}

func TestAReplayThatIsKilledOrRacedRunsOnce(t *testing.T) {
	u := newUser(t)
	sequence, correction := u.kill(u.probe.InSubject(), nil, "echo x"), execEvent("", "echo x >> f; echo started; sleep 1000")
	killed := u.replay(sequence, correction).start()
	u.probe.Await("the command to start", func() bool {
		return slices.ContainsFunc(u.probe.Answers(), func(a harness.Answer) bool { return a.Output != nil })
	})
	require.NoError(t, killed.Process.Kill())
	killed.exits(-1)

	assert.Contains(t, u.replay(sequence, execEvent(`"id":"new",`, "echo x >> f")).fails(1), "where it may have run")
	again := u.replay(sequence, correction).start()
	u.command("suspend", u.name, "--force").ok()
	assert.Contains(t, again.ok(), "cancelled")
	assert.Equal(t, "x\n", u.sh("cat f"))

	other := userOf(t, u.stack)
	sequence = u.kill("lullwake.in."+u.name, nil, execEvent(`"specversion":"1.0","source":"ci","id":"1",`, "echo raced >> g"))
	assert.Contains(t, u.dead("replay", sequence).fails(1), "--to TENANT/SESSION")
	assert.Regexp(t, "unknown_tenant.*the letter is kept", u.dead("replay", sequence, "--to", "nobody/s").fails(1))
	racers := []*run{u.dead("replay", sequence, "--to", "default/"+u.name).start(), u.dead("replay", sequence, "--to", "default/"+other.name).start()}
	for _, r := range racers {
		_ = r.Wait() // One is turned away.
	}
	assert.Equal(t, "raced\n", u.sh("touch g; cat g")+other.sh("touch g; cat g"))
}

func TestAReplayGoesOnPastALetterThatItKeeps(t *testing.T) {
	u := newUser(t)
	bad := u.kill("lullwake.in.a.b."+u.name, nil, "junk")
	good := u.kill("lullwake.in.a.c."+u.name, nil, execEvent(`"specversion":"1.0","source":"ci","id":"1",`, "echo hi"))
	r := u.dead("replay", bad, good, "--to", "default/"+u.name, "-o", "json").exits(1)
	assert.Contains(t, r.stderr.String(), "letter "+bad+": it is not an event")
	assert.Equal(t, "hi\n", *decode[events.Result](t, r.stdout.String()).Stdout)
	u.dead("show", bad).ok()
	u.dead("show", good).exits(1)
}
