package identity

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/lullwake/lullwake/test/harness/cluster"
)

// site is where the broker and the stand-ins run: a network, and the address that sandboxes reach.
type site struct {
	cluster.Network
	ip string
}

func (s site) at(port int) string { return fmt.Sprintf("%s:%d", s.ip, port) }

func (s site) listen(t *testing.T) (listener net.Listener) {
	require.NoError(t, s.Inside(func() (err error) {
		listener, err = net.Listen("tcp", s.at(0))
		return err
	}))
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// certificate returns one that is its own authority, for the site and the stand-ins' names, in PEM.
func (s site) certificate(t *testing.T) (cert, key []byte) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	spec := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
		DNSNames: []string{"model.test", "git.test"}, IPAddresses: []net.IP{net.ParseIP(s.ip)},
	}
	spec.Subject.CommonName = "stand-in"
	cert, err = x509.CreateCertificate(rand.Reader, spec, spec, public, private)
	require.NoError(t, err)
	key, err = x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}

// sightings is what a stand-in has been asked for.
type sightings struct {
	mu    sync.Mutex
	asked []string
}

func (s *sightings) add(what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asked = append(s.asked, what)
}

func (s *sightings) saw(text string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.asked, func(what string) bool { return strings.Contains(what, text) })
}

// server is a stand-in HTTP server.
type server struct {
	sightings
	port        int
	connections atomic.Int32
}

// serve uses TLS if it is given a certificate.
func (s site) serve(t *testing.T, handler http.Handler, certificates ...tls.Certificate) *server {
	listener := s.listen(t)
	standIn := &server{port: listener.Addr().(*net.TCPAddr).Port}
	running := &httptest.Server{Listener: listener, TLS: &tls.Config{Certificates: certificates}, Config: &http.Server{
		ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			standIn.add(r.URL.String())
			handler.ServeHTTP(w, r)
		}),
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				standIn.connections.Add(1)
			}
		},
	}}
	if len(certificates) > 0 {
		running.StartTLS()
	} else {
		running.Start()
	}
	t.Cleanup(func() {
		running.CloseClientConnections()
		running.Close()
	})
	return standIn
}

func says(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

// endless replies for as long as the caller listens.
func endless(w http.ResponseWriter, r *http.Request) {
	for ; r.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
		_, _ = io.WriteString(w, "more\n")
		w.(http.Flusher).Flush()
	}
}

// resolver is a stand-in name server, for which every name is the site.
type resolver struct {
	sightings
	address string
}

func (s site) resolve(t *testing.T) *resolver {
	var conn net.PacketConn
	require.NoError(t, s.Inside(func() (err error) {
		conn, err = net.ListenPacket("udp", s.at(0))
		return err
	}))
	t.Cleanup(func() { _ = conn.Close() })
	r := &resolver{address: conn.LocalAddr().String()}
	go func() {
		for packet := make([]byte, 1500); ; {
			n, from, err := conn.ReadFrom(packet)
			if err != nil {
				return
			}
			var query dnsmessage.Message
			if query.Unpack(packet[:n]) != nil || len(query.Questions) != 1 {
				continue
			}
			question := query.Questions[0]
			r.add(question.Name.String())
			reply := dnsmessage.Message{Header: dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true}, Questions: query.Questions}
			if question.Type == dnsmessage.TypeA {
				reply.Answers = []dnsmessage.Resource{{
					Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
					Body:   &dnsmessage.AResource{A: [4]byte(net.ParseIP(s.ip).To4())},
				}}
			}
			if packed, err := reply.Pack(); err == nil {
				_, _ = conn.WriteTo(packed, from)
			}
		}
	}()
	return r
}

// relay leads from the site to a server on the host.
type relay struct {
	address string

	mu    sync.Mutex
	isCut bool
	open  []net.Conn
}

func (s site) relay(t *testing.T, target string) *relay {
	listener := s.listen(t)
	r := &relay{address: listener.Addr().String()}
	t.Cleanup(func() { r.cut(true) })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			r.join(near, target)
		}
	}()
	return r
}

func (r *relay) join(near net.Conn, target string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isCut {
		_ = near.Close()
		return
	}
	far, err := net.Dial("tcp", target)
	if err != nil {
		_ = near.Close()
		return
	}
	r.open = append(r.open, near)
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go pipe(near, far)
	go pipe(far, near)
}

// cut ends the relay's connections and refuses new ones, or lets them through again.
func (r *relay) cut(isCut bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, conn := range r.open {
		_ = conn.Close()
	}
	r.isCut, r.open = isCut, nil
}
