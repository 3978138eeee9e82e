package pace

import (
	"net"
	"sync"
)

// Listener hangs up on a source that has most connections open already.
func Listener(inner net.Listener, most int) net.Listener {
	return &listener{Listener: inner, most: most, open: map[string]int{}}
}

type listener struct {
	net.Listener
	most int

	mu   sync.Mutex
	open map[string]int
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		source, _, _ := net.SplitHostPort(accepted.RemoteAddr().String())
		counted := &conn{Conn: accepted, release: sync.OnceFunc(func() { l.count(source, -1) })}
		if l.count(source, 1) <= l.most {
			return counted, nil
		}
		_ = counted.Close()
	}
}

func (l *listener) count(source string, change int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[source] += change; l.open[source] == 0 {
		delete(l.open, source)
	}
	return l.open[source]
}

type conn struct {
	net.Conn
	release func()
}

func (c *conn) Close() error {
	c.release()
	return c.Conn.Close()
}
