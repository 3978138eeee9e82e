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
	f.StringVar(&caFile, "broker-ca-file", "", "the certificates that sidecars trust for the broker (default: those of the sidecar's image)")
	f.Var(service.Duration(&egress.Timeout, time.Second), "identity-timeout", "how long work waits for its sandbox's identity")
	f.Check(func() (err error) {
		if egress.ProxyURL, err = origin("proxy-url", "http", proxyURL); err != nil {
			return err
		}
		broker, err := origin("broker-url", "https", brokerURL)
		if egress.BrokerURL = broker.String(); err != nil {
			return err
		}
		egress.BrokerCA, err = readCertificates(caFile)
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

func readCertificates(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	pem, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", service.Setting("broker-ca-file"), err)
	}
	// It is sent to every sidecar.
	if !x509.NewCertPool().AppendCertsFromPEM(pem) || strings.Contains(string(pem), "PRIVATE KEY") {
		return "", fmt.Errorf("%s: %s must hold certificates in PEM, and no key", service.Setting("broker-ca-file"), path)
	}
	return string(pem), nil
}
