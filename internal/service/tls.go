package service

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
)

// TLS is a server's certificate, if it has one.
type TLS struct {
	certFile, keyFile string
	certificate       renewed[tls.Certificate]
}

// TLSFlags declares the flags that fill a TLS.
func TLSFlags(f *Flags) *TLS {
	t := &TLS{}
	f.StringVar(&t.certFile, "tls-cert", "", "a PEM file with the certificate and its chain (default plain HTTP)")
	f.StringVar(&t.keyFile, "tls-key", "", "a PEM file with the certificate's key")
	f.checkPair("tls-cert", "tls-key", func() error {
		return t.certificate.follow("certificate", func() (tls.Certificate, error) { return tls.LoadX509KeyPair(t.certFile, t.keyFile) })
	})
	return t
}

// Config returns settings that follow the files as they are renewed, or nil for no TLS.
func (t *TLS) Config(ctx context.Context) *tls.Config {
	if t.certFile == "" {
		return nil
	}
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return new(t.certificate.current(ctx)), nil
	}}
}

// clientTLS is what a client trusts, and the certificate that it shows.
type clientTLS struct {
	// prefix starts the names of the flags.
	prefix                    string
	caFile, certFile, keyFile string
}

func (c *clientTLS) declare(f *Flags, prefix, server string) {
	c.prefix = prefix
	f.File(&c.caFile, prefix+"-ca-file", "a PEM file with the certificates to trust for "+server+" (default the system's)", func() error {
		_, err := readRoots(c.caFile)
		return err
	})
	f.StringVar(&c.certFile, prefix+"-cert-file", "", "a PEM file with the client certificate to show to "+server)
	f.StringVar(&c.keyFile, prefix+"-key-file", "", "a PEM file with that certificate's key")
	f.checkPair(prefix+"-cert-file", prefix+"-key-file", func() error {
		_, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
		return err
	})
}

// read returns the settings that the files give now.
func (c *clientTLS) read() (config *tls.Config, err error) {
	config = &tls.Config{}
	if c.caFile != "" {
		if config.RootCAs, err = readRoots(c.caFile); err != nil {
			return nil, err
		}
	}
	if c.certFile != "" {
		config.Certificates = make([]tls.Certificate, 1)
		config.Certificates[0], err = tls.LoadX509KeyPair(c.certFile, c.keyFile)
	}
	return config, err
}

func readRoots(path string) (*x509.CertPool, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(content) {
		return nil, errors.New("the file has no PEM certificate")
	}
	return roots, nil
}

// explain turns a handshake that failed over a certificate into a refusal. nameFlag gives the
// name that the server's must have. It goes by the text, which is all that gRPC passes on.
func (c *clientTLS) explain(server, nameFlag string, err error) error {
	_, alert, _ := strings.Cut(err.Error(), "remote error: tls: ")
	switch {
	case strings.Contains(err.Error(), "tls: failed to verify certificate"):
		return refusal{fmt.Errorf("the certificate of %s is not trusted: check %s and %s: %w", server, Setting(c.prefix+"-ca-file"), Setting(nameFlag), err)}
	case strings.Contains(alert, "certificate"):
		return refusal{fmt.Errorf("%s wants a client certificate that it trusts: check %s: %w", server, Setting(c.prefix+"-cert-file"), err)}
	}
	return err
}
