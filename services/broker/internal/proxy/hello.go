package proxy

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"

	"github.com/lullwake/lullwake/internal/allowlist"
)

// The types of TLS record, and the first byte of every real version.
const (
	firstRecordType, alertRecord, lastRecordType = 20, 21, 23
	tlsMajor                                     = 3
)

// accessDenied is a fatal TLS alert.
var accessDenied = []byte{alertRecord, tlsMajor, 3, 0, 2, 2, 49}

// checkHello refuses a TLS client that asks an allowed host for another, as it could wherever hosts
// share an address. It returns all that the client sends, from the start.
func (x *exchange) checkHello(client *bufio.Reader) (io.Reader, *refusal) {
	if _, err := netip.ParseAddr(x.target.Host); err == nil || !startsTLS(client) {
		return client, nil
	}
	var hello bytes.Buffer
	x.reading.begin()
	name, ok := serverName(io.TeeReader(client, &hello))
	x.reading.end()
	if !ok {
		return nil, deny(reasonServerName, "the TLS handshake with %s could not be read", x.target)
	}
	if host, _ := allowlist.ParseHost(name); name != "" && host != x.target.Host {
		return nil, deny(reasonServerName, "the tunnel is to %s, but the TLS handshake asks for %.80q", x.target, name)
	}
	return io.MultiReader(&hello, client), nil
}

func startsTLS(client *bufio.Reader) bool {
	// Another protocol may send one byte, and wait.
	if start, err := client.Peek(1); err != nil || start[0] < firstRecordType || start[0] > lastRecordType {
		return false
	}
	start, err := client.Peek(2)
	// Go's own server, for one, takes any version below this.
	return err == nil && start[1] < 0x10
}

// serverName has the library read a ClientHello, however that is split, and go no further.
func serverName(client io.Reader) (name string, ok bool) {
	_ = tls.Server(muteConn{from: client}, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		name, ok = hello.ServerName, true
		return nil, errors.ErrUnsupported
	}}).Handshake()
	return name, ok
}

// muteConn has what a handshake with no context calls.
type muteConn struct {
	net.Conn
	from io.Reader
}

func (c muteConn) Read(p []byte) (int, error) { return c.from.Read(p) }
func (muteConn) Write(p []byte) (int, error)  { return len(p), nil }
