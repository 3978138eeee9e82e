package wire

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/yamux"

	"github.com/lullwake/lullwake/internal/policy"
)

var (
	testKey     = strings.Repeat("ab", 16)
	testSum     = strings.Repeat("cd", 32)
	testHello   = Hello{Owner: "tenant/session/1", PodUID: "pod", Fence: 1}
	testWelcome = Welcome{Journal: "journal", Known: []string{testKey}}
	testSetup   = Setup{
		Env:     map[string]string{"A": "b"},
		Policy:  policy.Policy{Exec: policy.Rule{Allow: []string{"git *"}}, Terminals: policy.Rule{Off: true}},
		Harness: &Harness{Kind: HarnessHTTP, Argv: []string{"agent"}, Port: 4096, Path: "/", ReadyTimeout: 1},
		Servers: []Server{{Name: "web", Argv: []string{"serve"}}},

		MaxEventSize: 1000, EventRate: 5,
	}
)

const testEvent = `{"specversion":"1.0","id":"1","source":"s","type":"t"}`

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func frames(messages ...any) (b []byte) {
	for _, m := range messages {
		b = append(b, must(encodeFrame(m))...)
	}
	return b
}

func opening(message any) []byte { return append([]byte(magic), frames(message)...) }

var (
	goodAnswer   = opening(&answer{Version: 1, Welcome: &testWelcome})
	goodGreeting = opening(&greeting{Versions: versions, Hello: testHello})
)

// fake is an Attachment that runs nothing, and panics at arguments that Serve should have refused.
type fake struct {
	superseded chan struct{}
	outbox     chan OutboxItem
	start      func(context.Context, Work) error
	upload     func(io.Reader) error
	download   func(io.Writer) error

	mu    sync.Mutex
	acked uint64
}

func newFake() *fake {
	return &fake{
		superseded: make(chan struct{}),
		outbox:     make(chan OutboxItem, 1024),
		start:      func(context.Context, Work) error { return nil },
		upload:     func(r io.Reader) error { _, err := io.Copy(io.Discard, r); return err },
		download:   func(w io.Writer) error { _, err := w.Write([]byte("content")); return err },
	}
}

func (f *fake) accept(Hello) (Attachment, Welcome, error) { return f, testWelcome, nil }
func (f *fake) Superseded() <-chan struct{}               { return f.superseded }
func (f *fake) Freeze(context.Context) (bool, error)      { return true, nil }
func (f *fake) Cancel(string, bool) error                 { return nil }

func (f *fake) Next(ctx context.Context, _ uint64) (OutboxItem, error) {
	select {
	case r := <-f.outbox:
		return r, nil
	case <-ctx.Done():
		return OutboxItem{}, ctx.Err()
	}
}

func (f *fake) Ack(offset uint64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.acked = max(f.acked, offset)
	return nil
}

// Quiesce agrees if the highest acknowledged offset is even.
func (f *fake) Quiesce() (bool, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.acked%2 == 0, nil
}

func (f *fake) Start(ctx context.Context, w Work) error {
	if len(w.Key) != 32 || count(w.Exec != nil, w.File != nil, w.Turn != nil) != 1 || w.Exec != nil && len(w.Exec.Argv) == 0 || w.Turn != nil && len(w.Turn.Event) == 0 {
		panic(fmt.Sprintf("malformed work: %+v", w))
	}
	return f.start(ctx, w)
}

func (f *fake) Upload(_ context.Context, key string, r io.Reader, size int64, sum string) error {
	if len(key) != 32 || size < 0 || len(sum) != 64 {
		panic("a malformed upload")
	}
	return f.upload(r)
}

func (f *fake) Stage(_ context.Context, r io.Reader, _ *File, describe func() (string, string, error)) error {
	content, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	key, sum, err := describe()
	return Failf("described", "%d bytes as %s %s: %v", len(content), key, sum, err)
}

func (f *fake) Download(_ context.Context, _ string, w io.Writer) error { return f.download(w) }

// serveFake returns the worker's end of a connection to f, and what Serve will return.
func serveFake(f *fake) (net.Conn, <-chan error) {
	ours, theirs := net.Pipe()
	served := make(chan error, 1)
	go func() { served <- Serve(context.Background(), theirs, f.accept) }()
	return ours, served
}

func attachFake(t *testing.T, f *fake) *Client {
	conn, served := serveFake(f)
	c, _, err := Attach(t.Context(), conn, testHello)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = c.Close()
		<-served
	})
	return c
}

func plainYamux() *yamux.Config {
	config := yamux.DefaultConfig()
	config.EnableKeepAlive, config.LogOutput = false, io.Discard
	return config
}

// script is a runner that says what it is told to, right or wrong.
type script struct {
	answer []byte
	// raw goes under yamux, and is followed by a hang-up.
	raw []byte
	// items is sent on the outbox stream, and reply on every other.
	items, reply []byte
	// hangUp, once closed, lets the outbox stream end.
	hangUp chan struct{}
}

func (s script) dial() net.Conn {
	ours, theirs := net.Pipe()
	go func() {
		defer theirs.Close()
		if readOpening(theirs, &greeting{}) != nil {
			return
		}
		if len(s.raw) > 0 || string(s.answer) != string(goodAnswer) {
			go func() { _, _ = io.Copy(io.Discard, theirs) }()
			_, _ = theirs.Write(append(s.answer[:len(s.answer):len(s.answer)], s.raw...))
			return
		}
		_, _ = theirs.Write(s.answer)
		session := must(yamux.Server(theirs, plainYamux()))
		for {
			stream, err := session.AcceptStream()
			if err != nil {
				return
			}
			go s.play(stream)
		}
	}()
	return ours
}

func (s script) play(stream *yamux.Stream) {
	defer stream.Close()
	var req request
	_ = readFrame(stream, maxWorkFrame, &req)
	if req.Op != opOutbox {
		_, _ = stream.Write(s.reply)
		return
	}
	_, _ = stream.Write(s.items)
	select {
	case <-s.hangUp:
	case <-stream.Session().CloseChan():
	}
}
