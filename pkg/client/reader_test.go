package client

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/events"
)

func (r *rig) stdoutOf(work *Work) string {
	var stdout strings.Builder
	result, err := work.Stream(r.ctx, Output{Stdout: &stdout})
	require.NoError(r, err)
	require.NoError(r, result.Err())
	return stdout.String()
}

// resend sends the first input again, as a client that starts afresh would.
func (r *rig) resend() (*Work, events.Cause) {
	work, err := r.connect("acme").Session(address.Session).Send(r.ctx, r.input(1).Event)
	require.NoError(r, err)
	return work, r.input(work.sequence).Cause
}

func TestLiveOutputNeedsNoIngestAndDropsRepeats(t *testing.T) {
	r := newRig(t)
	work, cause := r.start()
	r.stdout(cause, 0, "ab")
	r.answer(events.KindOutput, cause, events.NewOutput(events.Stderr, 0, []byte{0xff, 0}))
	r.stdout(cause, 0, "ab")
	r.stdout(cause, 1, "bcd")
	r.answer(events.KindResult, cause, events.Result{Outcome: events.OutcomeFailed, ExitCode: new(3), StdoutBytes: 4, StderrBytes: 2})

	var stdout, stderr bytes.Buffer
	result, err := work.Stream(r.ctx, Output{Stdout: &stdout, Stderr: &stderr})
	require.NoError(t, err)
	assert.Equal(t, "abcd", stdout.String())
	assert.Equal(t, []byte{0xff, 0}, stderr.Bytes())
	assert.Equal(t, 3, *result.ExitCode)
	assert.Equal(t, cause, events.CauseOf(result.Event))
	assert.Eventually(t, r.hasNoFeed, time.Minute, time.Millisecond)
}

func (r *rig) hasNoFeed() bool {
	r.client.mu.Lock()
	defer r.client.mu.Unlock()
	return len(r.client.feeds) == 0
}

func TestAnswersToOtherEventsAndAttemptsAreIgnored(t *testing.T) {
	r := newRig(t)
	r.serveReplay()
	_, earlier := r.start()
	work, cause := r.resend()
	otherSource, otherData := cause, cause
	otherSource.Source, otherData.Digest = "elsewhere", "0123"

	r.reject(earlier, events.ReasonStartFailed)
	r.reject(otherData, events.ReasonIDReused)
	for _, other := range []events.Cause{otherSource, otherData} {
		r.stdout(other, 0, "wrong")
		r.succeed(other, 5)
	}
	r.stdout(cause, 0, "right")
	r.succeed(cause, 5)
	assert.Equal(t, "right", r.stdoutOf(work))
}

func TestARejectionOfThisAttemptIsTheResult(t *testing.T) {
	r := newRig(t)
	work, cause := r.start()
	r.reject(cause, events.ReasonSessionClosed)
	result, err := work.Wait(r.ctx)
	require.NoError(t, err)
	assert.EqualError(t, result.Err(), "rejected (session_closed)")
}

func TestADuplicateGetsTheFirstRunsOutputOnceIngestIsBack(t *testing.T) {
	r := newRig(t)
	_, cause := r.start()
	for i, text := range strings.Split("abcde", "") {
		r.stdout(cause, i, text)
	}
	work, again := r.resend()
	r.succeed(again, 5)

	refusing, err := r.nc.SubscribeSync(api.ReplaySubject(address))
	require.NoError(t, err)
	var stdout strings.Builder
	streamed := async(func() (Result, error) { return work.Stream(r.ctx, Output{Stdout: &stdout}) })
	request, err := refusing.NextMsgWithContext(r.ctx)
	require.NoError(t, err)
	require.NoError(t, refusing.Unsubscribe())
	require.NoError(t, request.Respond([]byte(`{"error":{"code":"unavailable"}}`)))
	r.serveReplay()

	_, err = streamed()
	require.NoError(t, err)
	assert.Equal(t, "abcde", stdout.String())
}

func TestSilenceSendsTheReaderToTheStoredStream(t *testing.T) {
	r := newRig(t)
	r.serveReplay()
	_, cause := r.start()
	r.stdout(cause, 0, "done")
	r.succeed(cause, 4)
	work, _ := r.resend()
	assert.Equal(t, "done", r.stdoutOf(work))
}

func TestAReplayThatHangsDoesNotHoldUpTheResult(t *testing.T) {
	r := newRig(t)
	hanging, err := r.nc.SubscribeSync(api.ReplaySubject(address))
	require.NoError(t, err)
	work, cause := r.start()
	waited := async(func() (Result, error) { return work.Wait(r.ctx) })
	_, err = hanging.NextMsgWithContext(r.ctx)
	require.NoError(t, err)
	r.succeed(cause, 0)
	_, err = waited()
	assert.NoError(t, err)
}

func TestOutputPublishedWhileDisconnectedIsRecovered(t *testing.T) {
	r := newRig(t)
	r.serveReplay()
	mayReconnect := make(chan struct{})
	r.session = r.connect("acme", nats.CustomReconnectDelay(func(int) time.Duration {
		<-mayReconnect
		return 0
	})).Session(address.Session)
	work, cause := r.start()
	r.stdout(cause, 0, "before ")
	r.stopServer()
	r.until(r.session.client.nc.IsReconnecting)
	r.until(r.nc.IsReconnecting)
	r.startServer()
	r.until(r.nc.IsConnected)
	r.stream(events.OutStream)
	r.stdout(cause, 7, "during")
	r.succeed(cause, 13)
	close(mayReconnect)
	assert.Equal(t, "before during", r.stdoutOf(work))
}

func TestAStalledWriterIsBoundedAndHoldsUpNobody(t *testing.T) {
	r := newRig(t)
	r.serveReplay()
	work, cause := r.start()
	held := work.inbox.Load()
	stalled, writer := io.Pipe()
	slow := async(func() (Result, error) {
		defer writer.Close()
		return work.Stream(r.ctx, Output{Stdout: writer})
	})
	var quickOutput strings.Builder
	quick := async(func() (Result, error) {
		return r.session.Attach(work.Source(), work.ID()).Stream(r.ctx, Output{Stdout: &quickOutput})
	})

	var want strings.Builder
	for i := 0; want.Len() < 2*inboxBytes+1<<20; i++ {
		chunk := strings.Repeat(fmt.Sprintf("%7d\n", i), 16<<10)
		r.stdout(cause, want.Len(), chunk)
		want.WriteString(chunk)
	}
	r.succeed(cause, want.Len())
	_, err := quick()
	require.NoError(t, err)
	assert.True(t, want.String() == quickOutput.String(), "the quick reader's output differs")

	held.mu.Lock()
	assert.LessOrEqual(t, held.bytes, inboxBytes)
	held.mu.Unlock()
	got, err := io.ReadAll(stalled)
	require.NoError(t, err)
	assert.True(t, want.String() == string(got), "the stalled reader's output differs")
	_, err = slow()
	assert.NoError(t, err)
}

func TestExpiredOutputIsReported(t *testing.T) {
	for kept, want := range []string{"", "cd"} {
		t.Run(fmt.Sprintf("%d chunks kept", kept), func(t *testing.T) {
			r := newRig(t)
			r.serveReplay()
			work, cause := r.start()
			work.Close()
			stored := []uint64{r.stdout(cause, 0, "ab"), r.stdout(cause, 2, "cd")}
			r.succeed(cause, 4)
			for _, sequence := range stored[:len(stored)-kept] {
				require.NoError(t, r.stream(events.OutStream).DeleteMsg(r.ctx, sequence))
			}
			var stdout strings.Builder
			result, err := r.connect("acme").Session(address.Session).Attach(work.Source(), work.ID()).Stream(r.ctx, Output{Stdout: &stdout})
			require.ErrorIs(t, err, ErrOutputExpired)
			assert.ErrorContains(t, err, fmt.Sprintf("%d bytes", 4-len(want)))
			assert.Equal(t, events.OutcomeOK, result.Outcome)
			assert.Equal(t, want, stdout.String())
		})
	}
}

func TestAttachResumesFromAnOffsetAndPrefersTheAttemptThatRan(t *testing.T) {
	r := newRig(t)
	r.serveReplay()
	work, cause := r.start()
	r.reject(cause, events.ReasonStartFailed)
	attached := r.connect("acme").Session(address.Session).Attach(work.Source(), work.ID())
	result, err := attached.Wait(r.ctx)
	require.NoError(t, err)
	assert.Equal(t, events.ReasonStartFailed, result.Reason)

	r.stdout(cause, 0, "abc")
	r.stdout(cause, 3, "def")
	r.reject(cause, events.ReasonIDReused)
	r.succeed(cause, 6)
	var stdout strings.Builder
	result, err = attached.Stream(r.ctx, Output{Stdout: &stdout, StdoutOffset: 4})
	require.NoError(t, err)
	assert.Equal(t, events.OutcomeOK, result.Outcome)
	assert.Equal(t, "ef", stdout.String())
}

func TestAWaitEndsWithItsWriterOrItsClient(t *testing.T) {
	r := newRig(t)
	work, cause := r.start()
	r.stdout(cause, 0, "x")
	broken, writer := io.Pipe()
	full := errors.New("disk full")
	broken.CloseWithError(full)
	_, err := work.Stream(r.ctx, Output{Stdout: writer})
	require.ErrorIs(t, err, full)

	work, _ = r.start()
	waited := async(func() (Result, error) { return work.Wait(r.ctx) })
	r.client.Close()
	_, err = waited()
	assert.ErrorIs(t, err, nats.ErrConnectionClosed)
}

func TestAnyMixOfLossAndRepeatsGivesTheExactOutput(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		chunks := rapid.SliceOfN(rapid.SliceOfN(rapid.Byte(), 1, 5), 1, 10).Draw(t, "chunks")
		var stored []api.StoredEvent
		store := func(eventType string, data any) {
			e, err := events.NewAnswer(address, "id", eventType, time.Time{}, &events.Cause{ID: "1", Source: "me"}, data)
			require.NoError(t, err)
			body, err := events.Encode(e)
			require.NoError(t, err)
			stored = append(stored, api.StoredEvent{Event: body})
		}
		var want []byte
		for _, chunk := range chunks {
			store(events.TypeOutput, events.NewOutput(events.Stdout, int64(len(want)), chunk))
			want = append(want, chunk...)
		}
		store(events.TypeResult, events.Result{Outcome: events.OutcomeOK, StdoutBytes: int64(len(want))})

		var got bytes.Buffer
		reader := newReader(&Work{session: &Session{}}, Output{Stdout: &got}, false)
		for next := 0; !reader.complete(); {
			if rapid.Bool().Draw(t, "live") {
				e, err := api.DecodeAnswer(nil, rapid.SampledFrom(stored).Draw(t, "event").Event)
				require.NoError(t, err)
				require.NoError(t, reader.take(e, false))
				continue
			}
			page := api.ReplayPage{Events: stored[next : next+1], More: next+1 < len(stored)}
			reader.final = reader.result != nil
			require.NoError(t, reader.takeStored(page))
			next++
		}
		require.Equal(t, want, got.Bytes())
		require.Zero(t, reader.stdout.expired)
	})
}

func TestPeekReadsWhatIsStoredWithoutWaiting(t *testing.T) {
	r := newRig(t)
	r.serveReplay()
	work, cause := r.start()
	defer work.Close()
	for i, text := range []string{"a", "b", "c"} {
		r.stdout(cause, i, text)
	}
	var stdout strings.Builder
	result, err := work.Peek(r.ctx, Output{Stdout: &stdout})
	require.NoError(t, err)
	assert.Nil(t, result)
	assert.Equal(t, "abc", stdout.String())

	r.stdout(cause, 3, "d")
	r.succeed(cause, 4)
	result, err = work.Peek(r.ctx, Output{Stdout: &stdout, StdoutOffset: 3})
	require.NoError(t, err)
	assert.Equal(t, events.OutcomeOK, result.Outcome)
	assert.Equal(t, "abcd", stdout.String())
}
