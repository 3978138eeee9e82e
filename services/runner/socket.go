package runner

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/lullwake/lullwake/internal/direct"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/services/runner/internal/cores"
	"github.com/lullwake/lullwake/services/runner/internal/tunnel"
)

const (
	magicPatience  = 10 * time.Second
	maxConnections = 16
)

// listen replaces a socket that an earlier runner left behind.
func listen(path string) (*net.UnixListener, error) {
	if limit := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
		return nil, fmt.Errorf("the socket's path %q is longer than %d bytes: give a relative one", path, limit)
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	// No other goroutine makes files yet.
	defer syscall.Umask(syscall.Umask(0o177))
	return net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
}

func (r *runner) acceptAll(listener net.Listener, connections *sync.WaitGroup) {
	open := make(chan struct{}, maxConnections)
	for r.ctx.Err() == nil {
		open <- struct{}{}
		conn, err := listener.Accept()
		if err != nil {
			<-open
			if r.ctx.Err() == nil {
				r.log.Warn().Err(err).Msg("cannot accept a connection")
				time.Sleep(100 * time.Millisecond)
			}
			continue
		}
		connections.Go(func() {
			r.noteCaller()
			start, err := r.readMagic(conn)
			if string(start) == tunnel.Magic {
				<-open // The tunnel server has a limit of its own.
				defer cores.UseAll()()
				r.log.Debug().AnErr("cause", r.tunnels.Serve(conn)).Msg("a connection for tunnels ended")
				return
			}
			if err == nil {
				r.serveConnection(replayed{io.MultiReader(bytes.NewReader(start), conn), conn})
			}
			_ = conn.Close()
			<-open
		})
	}
}

// readMagic returns the first bytes of a connection, which say what it is for. A pairing may come before them.
func (r *runner) readMagic(conn net.Conn) ([]byte, error) {
	ctx, cancel := context.WithTimeout(r.ctx, magicPatience)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	start := make([]byte, len(tunnel.Magic))
	_, err := io.ReadFull(conn, start)
	if string(start) == direct.Magic {
		if err = r.pair(conn); err == nil {
			_, err = io.ReadFull(conn, start)
		}
	}
	return start, err
}

// replayed is a connection whose first bytes are read again.
type replayed struct {
	io.Reader
	io.WriteCloser
}

func (r *runner) serveConnection(conn io.ReadWriteCloser) {
	var a *attachment
	err := wire.Serve(r.ctx, conn, func(h wire.Hello) (_ wire.Attachment, w wire.Welcome, err error) {
		a, w, err = r.attach(h)
		return a, w, err
	})
	if a == nil {
		r.log.Debug().Err(err).Msg("turned a connection away")
		return
	}
	r.detach(a)
	r.log.Info().Uint64("fence", a.fence).AnErr("cause", err).Msg("detached")
}
