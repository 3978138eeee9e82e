package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/keepalive"
	"github.com/lullwake/lullwake/pkg/events"
)

// NATS says how to reach NATS.
type NATS struct {
	// URL is one or more URLs, separated by commas. It may hold credentials.
	URL string
	// Name identifies the connection to operators.
	Name string
	// Stream is the one that the service needs to be ready, if that is not the input stream.
	Stream string

	credentials, nkeyFile string
	nkey                  nats.Option
	tls                   clientTLS
	contact
}

// NATSFlags declares the flags that fill a NATS.
func NATSFlags(f *Flags) *NATS {
	n := NATSSecurityFlags(f)
	f.StringVar(&n.URL, "nats-url", nats.DefaultURL, "NATS servers, separated by commas; give a password by the variable, not the flag")
	f.Check(func() error {
		_, err := n.hosts()
		return err
	})
	return n
}

// NATSSecurityFlags is [NATSFlags] for a program that finds the URL itself.
func NATSSecurityFlags(f *Flags) *NATS {
	n := &NATS{Name: f.Name()}
	f.File(&n.credentials, "nats-credentials", "a NATS .creds file", func() error {
		if _, err := nats.NkeyOptionFromSeed(n.credentials); err != nil {
			return err
		}
		content, err := os.ReadFile(n.credentials)
		if err == nil && !strings.Contains(string(content), "USER JWT") {
			err = fmt.Errorf("the file has no user JWT; a seed alone goes in %s", Setting("nats-nkey-file"))
		}
		return err
	})
	f.File(&n.nkeyFile, "nats-nkey-file", "a file with a NATS user's NKey seed", func() (err error) {
		if n.credentials != "" {
			return fmt.Errorf("give either this or %s", Setting("nats-credentials"))
		}
		n.nkey, err = nats.NkeyOptionFromSeed(n.nkeyFile)
		return err
	})
	n.tls.declare(f, "nats", "NATS")
	return n
}

// hosts returns the part of URL that is safe to log. Its error quotes nothing, as url's would.
func (n *NATS) hosts() (string, error) {
	var hosts []string
	for server := range strings.SplitSeq(n.URL, ",") {
		if server = strings.TrimSpace(server); !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		u, err := url.Parse(server)
		if err != nil || u.Hostname() == "" || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) ||
			strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return "", fmt.Errorf("%s must be like nats://user:password@host:4222, with special characters percent-encoded", Setting("nats-url"))
		}
		hosts = append(hosts, u.Host)
	}
	return strings.Join(hosts, ","), nil
}

// Authentication returns the options that any connection needs besides URL.
// Each reconnect reads the credentials file and the certificates again.
func (n *NATS) Authentication() []nats.Option {
	var options []nats.Option
	if n.credentials != "" {
		options = append(options, nats.UserCredentials(n.credentials))
	}
	if n.nkey != nil {
		options = append(options, n.nkey)
	}
	if n.tls.caFile != "" {
		options = append(options, nats.RootCAs(n.tls.caFile))
	}
	if n.tls.certFile != "" {
		options = append(options, nats.ClientCert(n.tls.certFile, n.tls.keyFile))
	}
	return options
}

// Explain names the settings to check if err says that NATS and this client do not accept each
// other. Where that is certain, the result is [Refused]. Any other error stays as it is.
func (n *NATS) Explain(err error) error {
	if err == nil {
		return nil
	}
	hosts, _ := n.hosts() // With a bad URL there was no one to refuse.
	switch {
	case errors.Is(err, nats.ErrAuthorization), errors.Is(err, nats.ErrAuthExpired), errors.Is(err, nats.ErrAuthRevoked),
		errors.Is(err, nats.ErrAccountAuthExpired), errors.Is(err, nats.ErrNkeysNotSupported):
		return refusal{fmt.Errorf("NATS at %s refused the credentials: check %s: %w", hosts, n.credentialSettings(), err)}
	case errors.Is(err, nats.ErrSecureConnWanted):
		return refusal{fmt.Errorf("NATS at %s does not offer TLS: check %s, %s and %s",
			hosts, Setting("nats-url"), Setting("nats-ca-file"), Setting("nats-cert-file"))}
	case errors.Is(err, nats.ErrTLS) && strings.Contains(err.Error(), "closed by remote after"):
		// The server's reason can be lost as it hangs up. One that is stopping looks the same.
		return fmt.Errorf("NATS at %s hung up; it may want a client certificate that it trusts: check %s: %w", hosts, Setting("nats-cert-file"), err)
	}
	return n.tls.explain("NATS at "+hosts, "nats-url", err)
}

func (n *NATS) credentialSettings() string {
	switch {
	case n.credentials != "":
		return Setting("nats-credentials")
	case n.nkeyFile != "":
		return Setting("nats-nkey-file")
	case strings.Contains(n.URL, "@"):
		return Setting("nats-url")
	}
	return fmt.Sprintf("%s, %s, %s or a password in %s",
		Setting("nats-credentials"), Setting("nats-nkey-file"), Setting("nats-cert-file"), Setting("nats-url"))
}

// Dial tries once to connect.
func (n *NATS) Dial(options ...nats.Option) (*nats.Conn, error) {
	if _, err := n.hosts(); err != nil {
		return nil, err
	}
	conn, err := nats.Connect(n.URL, slices.Concat([]nats.Option{nats.Name(n.Name)}, n.Authentication(), options)...)
	return conn, n.Explain(err)
}

// Connect waits for NATS and returns a connection that reconnects for ever.
// Credentials that are refused at the start are an error. The service comes to [DependOn] it.
func (n *NATS) Connect(ctx context.Context) (*nats.Conn, error) {
	hosts, err := n.hosts()
	if err != nil {
		return nil, err
	}
	log := zerolog.Ctx(ctx)
	reminders := log.Sample(&zerolog.BurstSampler{Burst: 1, Period: remindInterval})
	options := []nats.Option{
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(250 * time.Millisecond),
		keepalive.NoticeSilence,
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { log.Warn().Err(err).Msg("lost NATS, reconnecting") }),
		nats.ReconnectHandler(func(*nats.Conn) { log.Info().Msg("reconnected to NATS") }),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) {
			if err = n.Explain(err); Refused(err) {
				reminders.Warn().Err(err).Msg("cannot reconnect to NATS")
			}
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn().Err(err).Msg("NATS reported an error") }),
	}
	var conn *nats.Conn
	err = WaitFor(ctx, "NATS", hosts, func() (err error) {
		conn, err = n.Dial(options...)
		return err
	})
	if err != nil {
		return nil, err
	}
	ask := func(ctx context.Context) error { return checkStream(ctx, conn, cmp.Or(n.Stream, events.InStream)) }
	DependOn(ctx, "NATS", ask)
	go n.keep(ctx, conn, contactInterval, ask)
	return conn, nil
}
