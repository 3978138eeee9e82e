package sidecar

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/identity"
)

const (
	dialTimeout    = 3 * time.Second
	requestTimeout = 10 * time.Second
)

// broker says where the broker is and how to know it.
type broker struct {
	URL string `json:"url"`
	CA  string `json:"ca,omitempty"`
}

// post uses a new connection, no proxy, and follows no redirect: the broker must see this pod's
// address, and nobody else the tokens.
func (b broker) post(ctx context.Context, path string, message any) (lease identity.Lease, err error) {
	if !strings.HasPrefix(b.URL, "https://") {
		return lease, fmt.Errorf("the broker's URL %.200q is not https", b.URL)
	}
	transport := &http.Transport{
		DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS13},
	}
	if b.CA != "" {
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(b.CA)) {
			return lease, errors.New("the broker's CA holds no PEM certificate")
		}
	}
	body, err := json.Marshal(message)
	if err != nil {
		return lease, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(b.URL, "/")+path, bytes.NewReader(body))
	if err != nil {
		return lease, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return lease, fmt.Errorf("reach the broker at %s: %w", request.URL.Host, err)
	}
	defer response.Body.Close()

	answer, refusal := json.NewDecoder(io.LimitReader(response.Body, identity.MaxMessage)), &identity.Refusal{}
	if response.StatusCode == http.StatusOK {
		if answer.Decode(&lease) == nil && lease.Milliseconds > 0 {
			return lease, nil
		}
	} else if answer.Decode(refusal) == nil && refusal.Code != "" {
		return lease, fmt.Errorf("the broker refused: %w", refusal)
	}
	return lease, fmt.Errorf("%s answered with status %d, and not as a broker does", request.URL.Host, response.StatusCode)
}

// unheard reports whether a failed request is sure to have had no effect.
func unheard(err error) bool {
	if refusal, ok := errors.AsType[*identity.Refusal](err); ok {
		return refusal.Code == identity.CodeTooManyAttempts
	}
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "dial"
}
