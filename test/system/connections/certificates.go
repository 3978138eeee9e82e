// Package connections tests how the services and the CLI reach NATS and Temporal, and what a
// tenant can reach on NATS. It also has what the tests in its subfolders share.
package connections

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Files is a folder of a test's certificates, keys and settings.
type Files struct {
	t   testing.TB
	dir string
}

// NewFiles returns an empty folder.
func NewFiles(t testing.TB) Files { return Files{t, t.TempDir()} }

// Path returns where a file is, or would be.
func (f Files) Path(name string) string { return filepath.Join(f.dir, name) }

// Write replaces a file in one step, as Kubernetes does, and returns its path.
func (f Files) Write(name, content string) string {
	f.t.Helper()
	path := f.Path(name)
	require.NoError(f.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(f.t, os.WriteFile(path+".next", []byte(content), 0o600))
	require.NoError(f.t, os.Rename(path+".next", path))
	return path
}

// Certificates are the paths of a new authority's certificate, and of one that it has signed for
// servers and clients alike.
type Certificates struct{ CA, Cert, Key string }

// Certificates writes ca.crt, tls.crt and tls.key in a subfolder. hosts are names or addresses.
func (f Files) Certificates(folder string, hosts ...string) Certificates {
	f.t.Helper()
	leaf := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "leaf"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, host)
		}
	}
	authority := &x509.Certificate{Subject: pkix.Name{CommonName: rand.Text()}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	authorityKey, leafKey := f.newKey(), f.newKey()
	write := func(name, kind string, der []byte, err error) string {
		require.NoError(f.t, err)
		return f.Write(filepath.Join(folder, name), string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	sign := func(name string, spec *x509.Certificate, key *ecdsa.PrivateKey) string {
		spec.NotBefore, spec.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, spec, authority, key.Public(), authorityKey)
		return write(name, "CERTIFICATE", der, err)
	}
	key, err := x509.MarshalPKCS8PrivateKey(leafKey)
	return Certificates{CA: sign("ca.crt", authority, authorityKey), Cert: sign("tls.crt", leaf, leafKey), Key: write("tls.key", "PRIVATE KEY", key, err)}
}

func (f Files) newKey() *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(f.t, err)
	return key
}
