// Package direct secures a connection from a worker to the address of a runner's pod.
//
// The two first pair: each tells the other its public key, over a stream that the cluster has
// authenticated. From then on they speak TLS 1.3, and each accepts only a key that it was told.
// There is no authority and no name to check, so a key is good for nothing but that one pair.
package direct

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
)

const (
	// Magic starts a pairing, in each direction. It is as long as package wire's.
	Magic = "lullpair"
	// PortVariable is how a template gives the runner its port, and so tells workers of it.
	PortVariable = "LULLWAKE_RUNNER_PORT"
)

// ErrStranger means that the peer's key is not one that was paired.
var ErrStranger = errors.New("the peer's key is not the pinned one")

// Key is a public key.
type Key string

func keyOf(public ed25519.PublicKey) Key { return Key(base64.RawStdEncoding.EncodeToString(public)) }

// Identity is a key pair.
type Identity struct{ private ed25519.PrivateKey }

// NewIdentity returns the one that follows from a secret, such as [rand.Text] makes.
func NewIdentity(secret string) Identity {
	seed := sha256.Sum256([]byte(secret))
	return Identity{ed25519.NewKeyFromSeed(seed[:])}
}

func (id Identity) public() ed25519.PublicKey { return id.private.Public().(ed25519.PublicKey) }

func (id Identity) introduce(to io.Writer) error {
	_, err := to.Write(append([]byte(Magic), id.public()...))
	return err
}

func readKey(from io.Reader) (Key, error) {
	public := make([]byte, ed25519.PublicKeySize)
	_, err := io.ReadFull(from, public)
	return keyOf(public), err
}

// Pair is the worker's end of a pairing, after which the stream is as good as new. A runner that
// takes no direct connections hangs up, which gives [io.EOF].
func (id Identity) Pair(stream io.ReadWriter) (Key, error) {
	if err := id.introduce(stream); err != nil {
		return "", err
	}
	start := make([]byte, len(Magic))
	if _, err := io.ReadFull(stream, start); err != nil {
		return "", err
	}
	if string(start) != Magic {
		return "", fmt.Errorf("the stream starts with %q, which is not the runner protocol", start)
	}
	return readKey(stream)
}

// config serves either end. The handshake itself shows that the peer has the private key.
func (id Identity) config(paired func(Key) bool) (*tls.Config, error) {
	blank := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, blank, blank, id.public(), id.private)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: id.private}},
		// Both ends must show a certificate, of which only the key is looked at.
		ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if public, ok := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey); !ok || !paired(keyOf(public)) {
				return ErrStranger
			}
			return nil
		},
		SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	}, nil
}

// Greet is the worker's end of a handshake. It returns once each end has accepted the other, and
// closes raw if it fails. The worker shows its own key only after paired has returned true.
func (id Identity) Greet(ctx context.Context, raw net.Conn, paired func(Key) bool) (net.Conn, error) {
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	config, err := id.config(paired)
	secured := secure(raw, tls.Client, config)
	if err == nil {
		// In TLS 1.3 a client is done before the server has judged it, so the runner sends a byte.
		_, err = io.ReadFull(secured, make([]byte, 1))
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = raw.Close()
		return nil, err
	}
	return secured, nil
}
