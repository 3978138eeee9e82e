//go:build interop && !cluster

package dev

import (
	"bytes"
	"crypto/rand"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/blob"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// asReleased returns the folder as the first release's lullwake runs it.
func (f *folder) asReleased() *folder {
	f.t.Helper()
	released := *f
	released.program = harness.Released(f.t, "lullwake")
	return &released
}

// replayed returns a session's stored events, as a client is given them.
func (r *run) replayed(name string) (all []string) {
	r.t.Helper()
	for stored, err := range r.client().Session(name).Events(r.t.Context(), client.Query{}) {
		require.NoError(r.t, err)
		all = append(all, stored.Event.ID()+" "+stored.Event.Type()+" "+string(stored.Event.Data()))
	}
	return all
}

func suspend(session *harness.Session) {
	session.OK(session.Send(&events.SessionSuspend{}))
	session.AwaitState(events.StateSuspended)
}

func TestAFolderOfTheFirstReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	labels, hundredHours := map[string]string{"team": "a b", "x/y": "<z>"}, events.Duration(100*time.Hour)
	once := &events.Exec{Command: events.Command{Line: `echo x >> count; seq 20000; printf '\377\0' >&2; exit 3`}}
	large := make([]byte, 2<<20)
	_, _ = rand.Read(large) // it never fails

	old := f.asReleased().start()
	work := old.session("work")
	work.OK(work.Send(&events.SessionOpen{Env: map[string]string{"GREETING": "hello <&>"}, Labels: labels}))
	work.Run(`mkdir -p a/b && printf 'one\r\n' > a/b/text && chmod 751 a/b/text && ln -s a/b/text link && echo home > "$HOME/rc"`)
	// This release's client makes objects that the first's worker cannot read.
	conn, err := nats.Connect(old.NATSURL)
	require.NoError(t, err)
	defer conn.Close()
	object, err := blob.Bucket{Conn: conn, Tenant: work.Address.Tenant}.Put(t.Context(), "large", bytes.NewReader(large))
	require.NoError(t, err)
	work.OK(work.Send(&events.FileWrite{Path: "large", Content: events.Content{Object: &object}}))
	work.SendAs("once", once, nil)
	result := work.Result("once")
	work.SendAs("alarm", &events.SessionWake{Name: "tomorrow", After: new(events.Duration(24 * time.Hour))}, nil)
	work.OK("alarm")
	suspend(work)

	chosen := old.session("chosen")
	chosen.OK(chosen.Send(&events.SessionOpen{MaxLifetime: &hundredHours}))
	chosen.Run("echo chosen > f")
	suspend(chosen)

	gone := old.session("gone")
	gone.Run("echo gone > f")
	gone.OK(gone.Send(&events.SessionClose{}))
	gone.AwaitState(events.StateClosed)

	awake := old.session("awake")
	awake.Run("echo awake > f")

	before, history := old.status("work"), map[string][]string{}
	require.Equal(t, events.Duration(48*time.Hour), before.MaxLifetime)
	require.Len(t, before.Alarms, 1)
	for _, name := range []string{"work", "chosen", "gone", "awake"} {
		history[name] = old.replayed(name)
		require.NotEmpty(t, history[name])
	}
	stdout := work.Output("once", events.Stdout)
	require.Len(t, stdout, 108894)
	old.stop()

	dev := f.start()
	assert.Equal(t, old.Token, dev.Token)
	assert.Contains(t, dev.output(), "did not remember --config")

	// With no event, the old default goes and the chosen lifetime stays.
	work = dev.session("work")
	work.Await("the lifetime to be lifted", func() bool { return dev.status("work").MaxLifetime == 0 && dev.status("awake").MaxLifetime == 0 })
	after := dev.status("work")
	assert.Equal(t, events.StateSuspended, after.State)
	assert.Equal(t, before.Epoch, after.Epoch, "it was not woken")
	assert.Equal(t, before.OpenedAt, after.OpenedAt)
	assert.Equal(t, labels, after.Labels)
	assert.Equal(t, before.Alarms, after.Alarms)
	assert.Equal(t, hundredHours, dev.status("chosen").MaxLifetime)
	assert.Equal(t, events.StateClosed, dev.status("gone").State)
	var found []string
	for status, err := range dev.client().List(t.Context(), client.Filter{Labels: labels, States: []events.State{events.StateSuspended}, Order: client.NewestFirst}) {
		require.NoError(t, err)
		found = append(found, status.Session)
	}
	assert.Equal(t, []string{"work"}, found)

	for name, was := range history {
		is := dev.replayed(name)
		require.GreaterOrEqual(t, len(is), len(was), name)
		assert.Equal(t, was, is[:len(was)], name)
	}
	assert.Equal(t, stdout, work.Output("once", events.Stdout))
	assert.Equal(t, []byte{0xff, 0}, work.Output("once", events.Stderr))

	work.SendAs("once", once, nil)
	assert.Equal(t, result, work.AwaitResults("once", 2)[1], "a duplicate gets the first result")
	assert.Equal(t, "x\none\r\n751\nhome\nhello <&>\n", work.Run(`cat count link; stat -c %a a/b/text; cat "$HOME/rc"; echo "$GREETING"`))
	file, err := dev.client().Session("work").ReadFile(t.Context(), events.FileRead{Path: "large"})
	require.NoError(t, err)
	defer file.Close()
	read, err := io.ReadAll(file)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(large, read), "the large file has changed")
	work.OK(work.Send(&events.Cancel{ID: "alarm", Source: harness.Source}))
	assert.Empty(t, dev.status("work").Alarms)

	assert.Equal(t, "chosen\n", dev.session("chosen").Run("cat f"))
	assert.Equal(t, hundredHours, dev.status("chosen").MaxLifetime)
	assert.Equal(t, "awake\n", dev.session("awake").Run("cat f"))
	gone = dev.session("gone")
	assert.Equal(t, events.ReasonSessionClosed, gone.Result(gone.Exec("true")).Reason)
	gone.OK(gone.Send(&events.SessionOpen{}))
	assert.Empty(t, gone.Run("ls"))

	// The notice stays until it is answered.
	for _, start := range []struct {
		args   []string
		notice bool
	}{{nil, true}, {[]string{"--forget=config"}, false}, {nil, false}} {
		dev.stop()
		dev = f.start(start.args...)
		assert.Equal(t, start.notice, strings.Contains(dev.output(), "did not remember --config"), start.args)
	}
}

func TestAFolderOfTheFirstReleaseKeepsItsToolPolicy(t *testing.T) {
	t.Parallel()
	f, profiles := newFolder(t), profileFile(t, noTouching)
	old := f.asReleased().start("--config", profiles)
	old.requireNoTouching("demo")
	old.Kill()
	f.awaitNoTemporal()

	// The dev that was killed has left the name of its profile file.
	dev := f.start()
	assert.NotContains(t, dev.output(), "did not remember --config")
	dev.requireNoTouching("demo")
	dev.stop()
	assert.Contains(t, f.asReleased().refusal(), "has format 2", "that release would drop the settings")
}
