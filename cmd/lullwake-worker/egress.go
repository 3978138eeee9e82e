package main

import (
	"crypto/x509"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/services/worker"
)

func declareEgress(f *service.Flags) *worker.Egress {
	egress := worker.DefaultEgress()
	var proxyURL, brokerURL, caFile string
	f.StringVar(&proxyURL, "proxy-url", "", "the egress proxy as sandboxes see it, such as http://10.96.0.50:8424")
	f.Secrets((*[]string)(&egress.Keys), "key-secret-file", "secrets that sign sessions' keys, one a line; the first signs")
	f.Var(service.DurationWithin(&egress.KeyLife, 10*time.Second, identity.KeyLife), "key-life", "how long a session's key lasts; a fresh one comes halfway through (default as long as the session)")
	f.Lookup("key-life").DefValue = ""
	f.StringVar(&brokerURL, "broker-url", "", "the broker as identity sidecars see it, such as https://10.96.0.50:8423")
	f.File(&caFile, "broker-ca-file", "the certificates that sidecars trust for the broker (default: those of the sidecar's image)", func() error {
		pem, err := os.ReadFile(caFile)
		egress.BrokerCA = string(pem)
		// It is sent to every sidecar.
		if err == nil && (!x509.NewCertPool().AppendCertsFromPEM(pem) || strings.Contains(egress.BrokerCA, "PRIVATE KEY")) {
			err = fmt.Errorf("%s must hold certificates in PEM, and no key", caFile)
		}
		return err
	})
	f.Var(service.Duration(&egress.Timeout, time.Second), "identity-timeout", "how long work waits for its sandbox's identity")
	f.Check(func() (err error) {
		if egress.ProxyURL, err = origin("proxy-url", "http", proxyURL); err != nil {
			return err
		}
		broker, err := origin("broker-url", "https", brokerURL)
		egress.BrokerURL = broker.String()
		return err
	})
	return &egress
}

func origin(flag, scheme, text string) (u url.URL, err error) {
	if text == "" {
		return u, nil
	}
	if err := service.Origin(&u, scheme).Set(text); err != nil {
		return u, fmt.Errorf("%s %w", service.Setting(flag), err)
	}
	return u, nil
}
