package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var testWork = Work{Key: testKey, Exec: &Exec{Argv: []string{"true"}}}

func requireFailure(t *testing.T, reason string, err error) {
	t.Helper()
	var f *Failure
	require.ErrorAs(t, err, &f)
	require.Equal(t, reason, f.Reason)
}

// The bytes of version 1 are fixed: released runners speak them.
func TestVersionOneOnTheWire(t *testing.T) {
	const hello = `{"versions":[1],"hello":{"owner":"tenant/session/1","podUid":"pod","fence":1}}`
	require.Equal(t, "lullwake\x00\x00\x00\x52\x00\x00\x00\x4e"+hello, string(opening(&greeting{Versions: []int{1}, Hello: testHello})))
	const output = `{"offset":3,"key":"%s","output":{"offset":7%s}}`
	item := OutboxItem{Offset: 3, Key: testKey, Output: &Output{Offset: 7, Data: []byte{0xff, 0}}}
	require.Equal(t, "\x00\x00\x00\x55\x00\x00\x00\x4b"+fmt.Sprintf(output, testKey, "")+"\x00\x00\x00\x02\xff\x00", string(frames(&item)))

	// Released runners also name the bulk field, which makes no difference to either end.
	var read OutboxItem
	released := "\x00\x00\x00\x61\x00\x00\x00\x57" + fmt.Sprintf(output, testKey, `,"data":null`) + "\x00\x00\x00\x02\xff\x00"
	require.NoError(t, readFrame(strings.NewReader(released), maxItemFrame, &read))
	require.Equal(t, item, read)
}

func TestVersions(t *testing.T) {
	offer := func(offered ...int) (a answer) {
		conn, served := serveFake(newFake())
		must(conn.Write(opening(&greeting{Versions: offered, Hello: testHello})))
		require.NoError(t, readOpening(conn, &a))
		_ = conn.Close()
		<-served
		return a
	}
	require.Equal(t, 2, offer(4, 3, 2, 1).Version, "a newer worker is served in the old version")
	require.Equal(t, 1, offer(1).Version)
	err := offer(4, 3).Problem.err()
	require.ErrorIs(t, err, ErrVersion)
	require.ErrorContains(t, err, "the runner speaks [2 1], and the worker [4 3]")

	_, _, err = Attach(t.Context(), script{answer: opening(&answer{Version: 3, Welcome: &testWelcome})}.dial(), testHello)
	require.ErrorIs(t, err, ErrVersion)
}

func TestLargestWork(t *testing.T) {
	f, received := newFake(), make(chan Work, 1)
	f.start = func(_ context.Context, w Work) error { received <- w; return nil }
	c := attachFake(t, f)
	w := Work{Key: testKey, Exec: &Exec{Argv: []string{"cat"}, Stdin: bytes.Repeat([]byte{0xff}, maxWorkFrame-200)}}
	require.NoError(t, c.Start(t.Context(), w))
	require.True(t, bytes.Equal(w.Exec.Stdin, (<-received).Exec.Stdin))
	w.Exec.Stdin = make([]byte, maxWorkFrame)
	requireFailure(t, "too_large", c.Start(t.Context(), w))
	requireFailure(t, "invalid_work", c.Start(t.Context(), Work{Key: "../x", Exec: testWork.Exec}))
	require.NoError(t, c.Err())
}

func TestCallsSeeEarlierAcks(t *testing.T) {
	c := attachFake(t, newFake())
	for offset := range uint64(3 * maxStreams) {
		c.Ack(offset)
		c.Ack(offset / 2)
		require.Equal(t, offset%2 == 0, must(c.Quiesce(t.Context())))
	}
}

func TestStalledStreamsHoldUpNoCall(t *testing.T) {
	const backlog = 3 * streamWindow / MaxOutputData // more than the window and the client's buffer hold
	f := newFake()
	for offset := range uint64(backlog) {
		f.outbox <- OutboxItem{Offset: offset, Key: testKey, Output: &Output{Data: make([]byte, MaxOutputData)}}
	}
	abandoned := make(chan struct{})
	f.download = func(w io.Writer) error {
		defer close(abandoned)
		for {
			if _, err := w.Write(make([]byte, 1<<20)); err != nil {
				return err
			}
		}
	}
	c := attachFake(t, f)
	content := must(c.Download(t.Context(), testKey))
	var calls sync.WaitGroup
	for range 4 * maxStreams {
		calls.Go(func() {
			if err := c.Start(t.Context(), testWork); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	require.NoError(t, content.Close())
	<-abandoned
	for offset := range uint64(backlog) {
		require.Equal(t, offset, (<-c.Outbox()).Offset)
	}
}

func TestARunnerThatWouldDropUploadedInputGetsNoSuchWork(t *testing.T) {
	work := Work{Key: testKey, Exec: &Exec{Argv: []string{"cat"}, StdinUploaded: true}}
	old, _, err := Attach(t.Context(), script{answer: goodAnswer, reply: frames(&reply{})}.dial(), testHello)
	require.NoError(t, err)
	defer old.Close()
	require.True(t, old.Outdated())
	require.NoError(t, old.Start(t.Context(), testWork))
	requireFailure(t, "unsupported", old.Start(t.Context(), work))

	current := attachFake(t, newFake())
	require.False(t, current.Outdated())
	require.NoError(t, current.Start(t.Context(), work))
}

func TestCancelledCallLeavesTheAttachment(t *testing.T) {
	f := newFake()
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan struct{})
	f.start = func(ctx context.Context, _ Work) error {
		cancel()
		<-ctx.Done()
		close(ended)
		return ctx.Err()
	}
	c := attachFake(t, f)
	require.ErrorIs(t, c.Start(ctx, testWork), context.Canceled)
	<-ended
	require.NoError(t, c.Cancel(t.Context(), testKey))
	require.NoError(t, c.Close())
	require.ErrorIs(t, c.Cancel(t.Context(), testKey), ErrClosed)
}

func TestDrippedReplyDoesNotHoldACall(t *testing.T) {
	ours, theirs := net.Pipe()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		_ = readOpening(theirs, &greeting{})
		must(theirs.Write(goodAnswer))
		var h header
		for body := []byte{}; !bytes.Contains(body, []byte(opStart)); {
			must(io.ReadFull(theirs, h[:]))
			if h.kind() == typeData {
				body = make([]byte, h.length())
				must(io.ReadFull(theirs, body))
			}
		}
		go func() { _, _ = io.Copy(io.Discard, theirs) }()
		must(theirs.Write(muxFrame(typeData, flagACK, h[7], make([]byte, 100))[:headerSize+1]))
		for range 50 {
			time.Sleep(time.Millisecond)
			must(theirs.Write([]byte{0}))
		}
	}()
	c, _, err := Attach(t.Context(), ours, testHello)
	require.NoError(t, err)
	defer c.Close()
	require.ErrorIs(t, c.Start(ctx, testWork), context.Canceled)
	require.NoError(t, c.Err(), "the call outlasted the attachment")
}

func TestUploadThatGoesWrong(t *testing.T) {
	f := newFake()
	c := attachFake(t, f)
	requireFailure(t, "checksum_mismatch", c.Upload(t.Context(), testKey, strings.NewReader("ab"), 3, testSum))
	requireFailure(t, "checksum_mismatch", c.Upload(t.Context(), testKey, strings.NewReader("abcd"), 3, testSum))
	require.ErrorIs(t, c.Upload(t.Context(), testKey, iotest.ErrReader(net.ErrClosed), 3, testSum), net.ErrClosed)
	require.NoError(t, c.Upload(t.Context(), testKey, strings.NewReader("abc"), 3, testSum))

	f = newFake()
	f.upload = func(io.Reader) error { return Failf("disk_full", "no room") }
	c = attachFake(t, f)
	endless := readerFunc(func(b []byte) (int, error) { return len(b), nil })
	requireFailure(t, "disk_full", c.Upload(t.Context(), testKey, endless, 1<<50, testSum))
	require.NoError(t, c.Start(t.Context(), testWork))
}

func TestBrokenDownloadIsNeverEOF(t *testing.T) {
	part := frames(&reply{More: true, Data: []byte("part")})
	for name, rest := range map[string][]byte{
		"cut between frames": nil,
		"cut in a frame":     part[:9],
		"failed":             frames(&reply{Problem: problemOf(Failf("changed", "it changed"))}),
		"empty part":         frames(&reply{More: true}),
	} {
		c, _, err := Attach(t.Context(), script{answer: goodAnswer, reply: append(bytes.Clone(part), rest...)}.dial(), testHello)
		require.NoError(t, err)
		got, err := io.ReadAll(must(c.Download(t.Context(), testKey)))
		require.Equal(t, "part", string(got))
		require.Error(t, err, name)
		require.NotErrorIs(t, err, io.EOF, name)
		_, isFailure := errors.AsType[*Failure](err)
		require.Equal(t, isFailure, c.Err() == nil, name)
		require.NoError(t, c.Close())
	}
}

func TestSupersededWorkerIsTold(t *testing.T) {
	f := newFake()
	c := attachFake(t, f)
	close(f.superseded)
	_, open := <-c.Outbox()
	require.False(t, open)
	require.ErrorIs(t, c.Err(), ErrFenced)
}

// lossy is a connection that starts to lose everything once cut is closed.
type lossy struct {
	net.Conn
	cut chan struct{}
}

func (l lossy) Read(b []byte) (int, error) {
	for {
		n, err := l.Conn.Read(b)
		if err != nil || !l.isCut() {
			return n, err
		}
	}
}

func (l lossy) Write(b []byte) (int, error) {
	if l.isCut() {
		return len(b), nil
	}
	return l.Conn.Write(b)
}

func (l lossy) isCut() bool {
	select {
	case <-l.cut:
		return true
	default:
		return false
	}
}

// yamux pools its timers, and none may pass between a bubble and other tests. So this one runs alone.
func TestSlowPeerLivesAndSilentPeerDies(t *testing.T) {
	const alone = "LULLWAKE_TEST_ALONE"
	if os.Getenv(alone) != "" {
		synctest.Test(t, slowPeerLivesAndSilentPeerDies)
		return
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=1m", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), alone+"=1")
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "--- PASS: "+t.Name())
}

func slowPeerLivesAndSilentPeerDies(t *testing.T) {
	f := newFake()
	f.start = func(context.Context, Work) error {
		time.Sleep((silentBeats + 2) * heartbeatInterval)
		return nil
	}
	slow, slowCall := attachFake(t, f), make(chan error)
	go func() { slowCall <- slow.Start(t.Context(), testWork) }()

	conn, _ := serveFake(newFake())
	cut := make(chan struct{})
	c, _, err := Attach(t.Context(), lossy{conn, cut}, testHello)
	require.NoError(t, err)
	deaf, served := serveFake(newFake())
	go func() { _, _ = io.Copy(io.Discard, deaf) }()
	must(deaf.Write(goodGreeting))
	close(cut)

	err = c.Start(t.Context(), testWork)
	// The runner's end may be the first to notice, and hang up.
	require.True(t, errors.Is(err, ErrSilent) || errors.Is(err, io.ErrUnexpectedEOF), err)
	require.ErrorIs(t, <-served, ErrSilent)
	require.NoError(t, <-slowCall)
}

func TestSilenceIsNoticedInAboutTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, theirs) }()
		began := time.Now()
		_, _, err := Attach(t.Context(), ours, testHello)
		require.ErrorIs(t, err, ErrSilent)
		require.Equal(t, 10*time.Second, time.Since(began))
	})
}

func TestTheLimitOnSilenceCanBeChanged(t *testing.T) {
	for _, limit := range []time.Duration{3 * time.Second, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			ours, _ := net.Pipe()
			c := &Client{link: newLink(t.Context(), ours, true)}
			began := time.Now()
			c.LimitSilence(limit)
			<-c.link.closed
			require.ErrorIs(t, context.Cause(c.link.ctx), ErrSilent)
			require.Equal(t, limit, time.Since(began))
		})
	}
}
