package reach

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/direct"
	"github.com/lullwake/lullwake/internal/session/record"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// question is as long as a magic. A pod answers it with its name and the way that it came.
const question = "who's it"

// pod is a runner's two ways in, and the provider that knows the first.
type pod struct {
	sandbox.Provider
	t        testing.TB
	name     string
	listener *direct.Listener
	// old makes it hang up on a pairing, as the runner of version 1 does.
	old bool
	// opening is called as the provider opens a stream.
	opening func()

	execs, asked, open atomic.Int32
}

func newPod(t testing.TB, name string) *pod {
	p := &pod{t: t, name: name, opening: func() {}}
	p.start("127.0.0.1:0")
	t.Cleanup(func() {
		assert.Eventually(t, func() bool { return p.open.Load() == 0 }, time.Minute, time.Millisecond, "a stream to %s was left open", name)
	})
	return p
}

// start is a new process of the runner.
func (p *pod) start(address string) {
	inner, err := net.Listen("tcp", address)
	require.NoError(p.t, err)
	listener, err := direct.Listen(inner)
	require.NoError(p.t, err)
	p.t.Cleanup(func() { _ = listener.Close() })
	p.listener = listener
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go p.serve(conn, listener, Direct)
		}
	}()
}

func (p *pod) address() string { return p.listener.Addr().String() }

func (p *pod) Dial(context.Context, sandbox.Endpoint) (io.ReadWriteCloser, error) {
	p.execs.Add(1)
	p.opening()
	near, far := net.Pipe()
	go p.serve(far, p.listener, Exec)
	return near, nil
}

func (p *pod) serve(conn net.Conn, listener *direct.Listener, way string) {
	p.open.Add(1)
	defer p.open.Add(-1)
	defer conn.Close()
	start := make([]byte, len(question))
	_, err := io.ReadFull(conn, start)
	if string(start) == direct.Magic && p.old {
		_, _ = conn.Read(make([]byte, 64))
		return
	}
	if string(start) == direct.Magic && listener.Pair(conn) == nil {
		_, err = io.ReadFull(conn, start)
	}
	if err == nil {
		p.asked.Add(1)
		fmt.Fprint(conn, p.name, " by ", way)
	}
}

func (p *pod) dialer() *Dialer { return &Dialer{Provider: p, Connect: new(net.Dialer).DialContext} }

func (p *pod) target(pin record.Pin) Target {
	return Target{PodUID: p.name, Address: p.address(), Pin: pin}
}

func (p *pod) pair() record.Pin {
	pin, err := p.dialer().Pair(p.t.Context(), p.target(record.Pin{}))
	require.NoError(p.t, err)
	require.NotZero(p.t, pin)
	return pin
}

func ask(t testing.TB, d *Dialer, target Target) (string, Conn) {
	conn, err := d.Dial(t.Context(), target)
	require.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, question)
	require.NoError(t, err)
	answer, err := io.ReadAll(conn)
	require.NoError(t, err)
	return string(answer), conn
}

// blocked is a network that drops every packet until it is opened.
func blocked(opened <-chan struct{}) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		select {
		case <-opened:
			return new(net.Dialer).DialContext(ctx, network, address)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// pinOf returns the pin that a stream came with or that follows it, since a busy machine can make any handshake late.
func pinOf(conn Conn) record.Pin {
	if conn.Late != nil {
		return <-conn.Late
	}
	return conn.Pin
}

// stalled is a provider that never answers.
type stalled struct{ sandbox.Provider }

func (stalled) Dial(ctx context.Context, _ sandbox.Endpoint) (io.ReadWriteCloser, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

// requireWorks shows that a pin alone, with any worker, leads to the pod.
func (p *pod) requireWorks(pin record.Pin) {
	p.t.Helper()
	require.NotZero(p.t, pin)
	answer, conn := ask(p.t, &Dialer{Provider: stalled{}, Connect: new(net.Dialer).DialContext}, Target{PodUID: p.name, Pin: pin})
	require.Equal(p.t, p.name+" by direct", answer)
	require.True(p.t, pin == conn.Pin)
}

func TestAPinFromOnePairingServesEveryWorker(t *testing.T) {
	p := newPod(t, "a")
	pin := p.pair()
	p.requireWorks(pin)
	p.requireWorks(pin)
	assert.EqualValues(t, 1, p.execs.Load())
	assert.NotContains(t, fmt.Sprintf("%v %+v", pin, Target{Pin: pin}), pin.Secret)
}

func TestWithoutAnAddressOrLeaveTheProviderIsUsed(t *testing.T) {
	p := newPod(t, "a")
	untouched := func(context.Context, string, string) (net.Conn, error) { panic("an address was tried") }
	for name, c := range map[string]struct {
		dialer *Dialer
		target Target
	}{
		"turned off":        {&Dialer{Provider: p}, p.target(p.pair())},
		"no address":        {&Dialer{Provider: p, Connect: untouched}, Target{PodUID: "a"}},
		"another pod's pin": {&Dialer{Provider: p, Connect: untouched}, Target{PodUID: "the next pod", Pin: p.pair()}},
	} {
		answer, conn := ask(t, c.dialer, c.target)
		assert.Equal(t, "a by exec", answer, name)
		assert.Zero(t, pinOf(conn), name)
	}
}

func TestABlockedPortIsNotWaitedFor(t *testing.T) {
	p := newPod(t, "a")
	for _, pin := range []record.Pin{{}, p.pair()} {
		opened, execs := make(chan struct{}), p.execs.Load()
		answer, conn := ask(t, &Dialer{Provider: p, Connect: blocked(opened)}, p.target(pin))
		assert.Equal(t, "a by exec", answer)
		assert.Zero(t, conn.Pin)
		assert.Equal(t, execs+1, p.execs.Load(), "the stream that brought the key carries the work")
		require.Empty(t, conn.Late, "the connection is still being tried")

		close(opened)
		p.requireWorks(<-conn.Late)
	}
}

// refusing is a provider whose cluster is away. It closes asked as it says so.
type refusing struct {
	sandbox.Provider
	asked chan struct{}
}

func (r refusing) Dial(context.Context, sandbox.Endpoint) (io.ReadWriteCloser, error) {
	close(r.asked)
	return nil, sandbox.ErrDenied
}

// delayed is a connection that is silent until a head start after asked.
type delayed struct {
	net.Conn
	asked <-chan struct{}
}

func (d delayed) Read(b []byte) (int, error) {
	<-d.asked
	time.Sleep(headStart)
	return d.Conn.Read(b)
}

func TestAProviderThatFailsLeavesASlowRunnerItsChance(t *testing.T) {
	p, asked := newPod(t, "a"), make(chan struct{})
	target := p.target(p.pair())
	raw, err := net.Dial("tcp", p.address())
	require.NoError(t, err)
	var tries atomic.Int32
	answer, _ := ask(t, &Dialer{Provider: refusing{asked: asked}, Connect: func(ctx context.Context, network, address string) (net.Conn, error) {
		if tries.Add(1) == 1 {
			return delayed{raw, asked}, nil
		}
		return blocked(nil)(ctx, network, address)
	}}, target)
	assert.Equal(t, "a by direct", answer)

	_, err = (&Dialer{Provider: refusing{asked: make(chan struct{})}, Connect: blocked(nil)}).Dial(t.Context(), target)
	assert.ErrorIs(t, err, sandbox.ErrDenied)
}

func TestARunnerThatStartsLateIsReachedDirectly(t *testing.T) {
	p, refused := newPod(t, "a"), make(chan struct{})
	p.opening = func() { <-refused }
	var tries atomic.Int32
	_, conn := ask(t, &Dialer{Provider: p, Connect: func(ctx context.Context, network, address string) (net.Conn, error) {
		if tries.Add(1) == 1 {
			close(refused)
			return nil, os.NewSyscallError("connect", syscall.ECONNREFUSED)
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}}, p.target(record.Pin{}))
	p.requireWorks(pinOf(conn))
}

func TestARunnerThatRestartedIsPairedAgain(t *testing.T) {
	p := newPod(t, "a")
	before := p.pair()
	require.NoError(t, p.listener.Close())
	p.start(before.Address)
	answer, conn := ask(t, p.dialer(), p.target(before))
	assert.True(t, strings.HasPrefix(answer, "a by "), answer)
	after := pinOf(conn)
	assert.NotEqual(t, before.Runner, after.Runner)
	p.requireWorks(after)
}

func TestAnOldRunnerIsReachedThroughTheProvider(t *testing.T) {
	p := newPod(t, "a")
	p.old = true
	answer, conn := ask(t, p.dialer(), p.target(record.Pin{}))
	assert.Equal(t, "a by exec", answer)
	assert.Zero(t, pinOf(conn))
}

func TestAReusedAddressGetsNothing(t *testing.T) {
	p, heir := newPod(t, "a"), newPod(t, "b")
	pin := p.pair()
	require.NoError(t, p.listener.Close())
	heir.start(pin.Address)
	// Even a pod that would let this worker in is not the one that was meant.
	near, far := net.Pipe()
	go heir.serve(far, heir.listener, Exec)
	_, err := direct.NewIdentity(pin.Secret).Pair(near)
	require.NoError(t, err)
	require.NoError(t, near.Close())

	for _, pin := range []record.Pin{pin, {}} {
		answer, conn := ask(t, p.dialer(), p.target(pin))
		assert.Equal(t, "a by exec", answer)
		assert.Zero(t, pinOf(conn))
	}
	assert.Zero(t, heir.asked.Load())
}

func TestARunnerAcceptsOnlyKeysThatWerePairedWithIt(t *testing.T) {
	p, neighbour := newPod(t, "a"), newPod(t, "b")
	pin := p.pair()
	connect := func() net.Conn {
		raw, err := net.Dial("tcp", p.address())
		require.NoError(t, err)
		t.Cleanup(func() { _ = raw.Close() })
		return raw
	}
	greet := func(secret string) error {
		conn, err := direct.NewIdentity(secret).Greet(t.Context(), connect(), func(direct.Key) bool { return true })
		if err == nil {
			_ = conn.Close()
		}
		return err
	}
	assert.NoError(t, greet(pin.Secret))
	assert.ErrorContains(t, greet(neighbour.pair().Secret), "bad certificate")
	assert.ErrorContains(t, greet(rand.Text()), "bad certificate")
	for want, conn := range map[string]net.Conn{
		"certificate required": tls.Client(connect(), &tls.Config{InsecureSkipVerify: true}),
		"protocol version":     tls.Client(connect(), &tls.Config{InsecureSkipVerify: true, MaxVersion: tls.VersionTLS12}),
	} {
		_, err := conn.Read(make([]byte, 1))
		assert.ErrorContains(t, err, want)
	}
	// The port pairs nobody.
	_, err := direct.NewIdentity(rand.Text()).Pair(connect())
	assert.Error(t, err)
	assert.Zero(t, p.asked.Load())
}

func TestSilentCallersKeepNoWorkerOut(t *testing.T) {
	p := newPod(t, "a")
	pin := p.pair()
	working, err := p.dialer().Dial(t.Context(), p.target(pin))
	require.NoError(t, err)
	defer working.Close()
	var first net.Conn
	for i := range 200 {
		conn, err := net.Dial("tcp", p.address())
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		if i == 0 {
			first = conn
		}
	}
	p.requireWorks(pin)
	// The worker came last, so room had been made by then.
	require.NoError(t, first.SetReadDeadline(time.Now().Add(5*time.Second)))
	_, err = first.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF)

	_, err = io.WriteString(working, question)
	require.NoError(t, err)
	answer, err := io.ReadAll(working)
	require.NoError(t, err)
	assert.Contains(t, string(answer), "a by ", "a connection that was let in stays")
}

func BenchmarkReconnect(b *testing.B) {
	p := newPod(b, "a")
	for target := p.target(p.pair()); b.Loop(); {
		ask(b, p.dialer(), target)
	}
}
