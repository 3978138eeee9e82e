//go:build linux && !cluster

package load

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// TestATenantsFloodIsItsOwn has tenants try to fill a small server, each in its own way, beside one
// that works.
func TestATenantsFloodIsItsOwn(t *testing.T) {
	tenants := "profiles: {default: {}}\ntenants:\n"
	for _, name := range []string{"quiet", "printer", "hoarder", "reader"} {
		tenants += fmt.Sprintf("  %s: {profiles: [default]}\n", name)
	}
	_, conn := startCramped(t, 2*disk, harness.WithConfig(tenants))
	session := func(t *testing.T, tenant, name string) *harness.Session {
		return harness.Probe(t, conn, events.Address{Tenant: tenant, Session: name})
	}
	connect := func(t *testing.T, tenant string) (*client.Client, context.Context) {
		c, err := client.Connect(conn.ConnectedUrl(), tenant)
		require.NoError(t, err)
		t.Cleanup(c.Close)
		ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
		t.Cleanup(cancel)
		return c, ctx
	}
	bulky := exec("echo >> ran # " + strings.Repeat("x", 100<<10))
	quiet := session(t, "quiet", "s")
	early := quiet.Exec("echo early")
	quiet.OK(early)
	unharmed := func(t *testing.T) {
		// A new probe reads from the start.
		quiet := session(t, "quiet", "s")
		quiet.OK(quiet.Send(bulky))
		require.Equal(t, "early\n", string(quiet.Output(early, events.Stdout)))
		quiet.OK(early)
	}

	t.Run("output", func(t *testing.T) {
		sibling, printer := session(t, "printer", "sibling"), session(t, "printer", "s")
		before := sibling.Exec("true")
		sibling.OK(before)
		sleeper := session(t, "printer", "sleeper")
		sleeper.OK(sleeper.Send(&events.SessionOpen{MaxLifetime: new(events.Duration(time.Hour)), MaxAsleep: new(events.Duration(time.Hour))}))
		sleeper.OK(sleeper.Send(&events.SessionSuspend{}))
		sleeper.SendAs("alarm", &events.SessionWake{After: new(events.Duration(30 * time.Minute))}, nil)
		sleeper.OK("alarm")
		wait, _ := gate(t)
		waiting := sibling.Exec(wait)
		sibling.AwaitOutput(waiting, "waiting")

		c, ctx := connect(t, "printer")
		var stdout bytes.Buffer
		result, err := c.Session("s").Exec(ctx, exec("head -c 40000000 /dev/zero | tr '\\0' x; echo end"), &stdout, io.Discard)
		require.NoError(t, err)
		unharmed(t)
		require.Equal(t, events.OutcomeOK, result.Outcome)
		require.True(t, result.Capped)
		require.Contains(t, result.Message, "storage budget")
		require.EqualValues(t, stdout.Len(), result.StdoutBytes)
		require.Greater(t, stdout.Len(), disk/8)
		require.True(t, strings.HasSuffix(*result.Stdout, "xend\n"))

		refused := printer.Result(printer.Exec("true"))
		require.Equal(t, events.ReasonQuota, refused.Reason)
		require.Contains(t, refused.Message, "storage budget")
		session(t, "printer", "sibling").OK(before)
		sibling.OK(sibling.Send(&events.Cancel{ID: waiting}))
		require.Equal(t, events.OutcomeCancelled, sibling.Result(waiting).Outcome)
		printer.OK(printer.Send(&events.SessionClose{}))
		stranger := session(t, "printer", "never-opened")
		require.Equal(t, events.ReasonQuota, stranger.Result(stranger.Send(&events.SessionClose{})).Reason, "it would leave a record")

		// The budget costs no session its workspace or its alarm.
		tried := time.Now()
		require.Equal(t, events.ReasonQuota, sleeper.Result(sleeper.Exec("true")).Reason)
		sleeper.OK(sleeper.Send(&events.SessionOpen{MaxLifetime: new(events.Duration(0))}))
		streams, err := store.Open(ctx, conn)
		require.NoError(t, err)
		rec, err := streams.Record(ctx, sleeper.Address)
		require.NoError(t, err)
		require.True(t, rec.SleepEnd().After(tried.Add(time.Hour)))
		sleeper.Await("the alarm to be brought forward", func() bool {
			rec, err := streams.Record(ctx, sleeper.Address)
			if err == nil && len(rec.Alarms) > 0 {
				rec.Alarms[0].At = tried
				err = streams.SaveRecord(ctx, sleeper.Address, rec)
			}
			return err == nil
		})
		sleeper.Send(&events.Cancel{ID: "anything, to have it look"})
		sleeper.OK("alarm-" + record.WorkKey(harness.Source, "alarm"))
	})

	t.Run("input", func(t *testing.T) {
		c, ctx := connect(t, "hoarder")
		hoarder, other := session(t, "hoarder", "s"), session(t, "hoarder", "other")
		other.OK(other.Send(&events.SessionSuspend{}))
		wait, open := gate(t)
		hoarder.AwaitOutput(hoarder.Exec(wait), "waiting")
		var accepted []string
		for {
			work, err := c.Session("s").Start(ctx, bulky)
			if err != nil {
				require.ErrorIs(t, err, client.ErrInputFull)
				require.ErrorContains(t, err, "storage budget")
				break
			}
			work.Close()
			accepted = append(accepted, work.ID())
		}
		// On a server this small, the flood can fill the log in the moment before it is noticed.
		hoarder.Await("the tenant to be shut out", func() bool {
			_, err := jetstreamOf(t, conn).Stream(ctx, "LULLWAKE_FULL")
			return err == nil
		})
		unharmed(t)
		closed, err := c.Session("other").Do(ctx, &events.SessionClose{Force: true})
		require.NoError(t, err)
		require.NoError(t, closed.Err())

		open()
		ran := 0
		for _, id := range accepted {
			result, err := c.Session("s").Attach("lullwake-client", id).Wait(ctx)
			require.NoError(t, err)
			if result.Outcome == events.OutcomeOK {
				ran++
			} else {
				require.Equal(t, events.ReasonQuota, result.Reason)
			}
		}
		var listed client.Result
		hoarder.Await("room", func() bool {
			listed, err = c.Session("s").Run(ctx, "touch ran; cat ran")
			return err == nil && listed.Outcome == events.OutcomeOK
		})
		require.Len(t, *listed.Stdout, ran)
	})

	t.Run("files", func(t *testing.T) {
		c, ctx := connect(t, "reader")
		reader := session(t, "reader", "s")
		reader.Run("head -c 20000000 /dev/zero > large")
		read := reader.Result(reader.Send(&events.FileRead{Path: "large"}))
		require.Equal(t, "object_store", read.Reason)
		err := c.Session("s").WriteFile(ctx, events.FileWrite{Path: "f"}, io.LimitReader(rand.Reader, 2*disk))
		require.ErrorContains(t, err, "storage budget")
		require.NoError(t, c.Session("s").WriteFile(ctx, events.FileWrite{Path: "f"}, io.LimitReader(rand.Reader, 2<<20)))

		for err = nil; err == nil; {
			_, err = jetstreamOf(t, conn).Publish(ctx, "$O.LULLWAKE_OBJ_reader.C.raw", make([]byte, 256<<10))
		}
		require.ErrorContains(t, err, "maximum bytes exceeded")
		unharmed(t)
	})
}

func jetstreamOf(t *testing.T, conn *nats.Conn) jetstream.JetStream {
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	return js
}
