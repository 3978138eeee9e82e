package service

import (
	"context"
	"crypto/tls"
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

// certificateFresh is how long a renewed certificate may go unnoticed.
const certificateFresh = 5 * time.Second

// TLS is a server's certificate, if it has one.
type TLS struct {
	certFile, keyFile string

	mu          sync.Mutex
	certificate *tls.Certificate
	read        time.Time
}

// TLSFlags declares the flags that fill a TLS.
func TLSFlags(f *Flags) *TLS {
	t := &TLS{}
	f.StringVar(&t.certFile, "tls-cert", "", "a PEM file with the certificate and its chain (default plain HTTP)")
	f.StringVar(&t.keyFile, "tls-key", "", "a PEM file with the certificate's key")
	f.Check(func() error {
		if (t.certFile == "") != (t.keyFile == "") {
			return fmt.Errorf("give both %s and %s, or neither", Setting("tls-cert"), Setting("tls-key"))
		}
		if t.certFile == "" {
			return nil
		}
		return t.load()
	})
	return t
}

func (t *TLS) load() error {
	t.read = time.Now()
	certificate, err := tls.LoadX509KeyPair(t.certFile, t.keyFile)
	if err != nil {
		return fmt.Errorf("%s: %w", Setting("tls-cert"), err)
	}
	t.certificate = &certificate
	return nil
}

// Config returns settings that follow the files as they are renewed, or nil for no TLS.
func (t *TLS) Config(ctx context.Context) *tls.Config {
	if t.certFile == "" {
		return nil
	}
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if time.Since(t.read) > certificateFresh {
			if err := t.load(); err != nil {
				zerolog.Ctx(ctx).Error().Err(err).Msg("keeping the last good certificate")
			}
		}
		return t.certificate, nil
	}}
}
