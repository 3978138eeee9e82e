package direct

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/lobby"
)

const (
	// lobbyRoom holds about 30 handshakes. The memory is the sandbox's, so strangers get little.
	lobbyRoom        = 2 << 20
	handshakeTimeout = 10 * time.Second
	// maxPaired allows for workers that have been given up on, and pair after their successor.
	maxPaired = 8
)

// Listener is the runner's end. It accepts only workers that have paired with it, and its key and
// theirs are in memory only.
type Listener struct {
	net.Listener
	self   Identity
	config *tls.Config
	// ctx ends when it is closed.
	ctx      context.Context
	end      context.CancelFunc
	admitted chan net.Conn

	mu sync.Mutex
	// paired are oldest first.
	paired []Key
}

// Listen guards inner, which it owns unless it fails.
func Listen(inner net.Listener) (_ *Listener, err error) {
	l := &Listener{Listener: lobby.New(lobbyRoom).Listen(inner), self: NewIdentity(rand.Text()), admitted: make(chan net.Conn)}
	if l.config, err = l.self.config(l.isPaired); err != nil {
		return nil, err
	}
	l.ctx, l.end = context.WithCancel(context.Background())
	go l.screenAll()
	return l, nil
}

// Pair is the runner's end of a pairing whose [Magic] has been read.
func (l *Listener) Pair(stream io.ReadWriter) error {
	key, err := readKey(stream)
	if err != nil {
		return err
	}
	l.mu.Lock()
	l.paired = append(slices.DeleteFunc(l.paired, func(other Key) bool { return other == key }), key)
	l.paired = l.paired[max(0, len(l.paired)-maxPaired):]
	l.mu.Unlock()
	return l.self.introduce(stream)
}

func (l *Listener) isPaired(key Key) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Contains(l.paired, key)
}

func (l *Listener) screenAll() {
	for {
		raw, err := l.Listener.Accept()
		if err == nil {
			go l.screen(raw)
		} else if errors.Is(err, net.ErrClosed) || !await.Sleep(l.ctx, 100*time.Millisecond) {
			return
		}
	}
}

// screen logs nothing, since anyone could make it.
func (l *Listener) screen(raw net.Conn) {
	ctx, cancel := context.WithTimeout(l.ctx, handshakeTimeout)
	defer cancel()
	secured := secure(raw, tls.Server, l.config)
	if secured.HandshakeContext(ctx) == nil {
		lobby.Admit(lobby.ConnContext(ctx, raw))
		_, _ = secured.Write([]byte{0}) // a failure shows in the first Read
		select {
		case l.admitted <- secured:
			return
		case <-ctx.Done():
		}
	}
	_ = raw.Close()
}

// Accept returns the next connection of a worker.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.admitted:
		return c, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

// Close leaves open the connections that have been accepted.
func (l *Listener) Close() error {
	l.end()
	return l.Listener.Close()
}
