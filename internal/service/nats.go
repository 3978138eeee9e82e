package service

import (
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
)

// NATS says how to reach NATS.
type NATS struct {
	// URL is one or more URLs, separated by commas. It may hold credentials.
	URL string
	// Credentials is the path of a .creds file, if any.
	Credentials string
	// Name identifies the connection to operators.
	Name string
}

// NATSFlags declares the flags that fill a NATS.
func NATSFlags(f *Flags) *NATS {
	n := &NATS{Name: f.Name()}
	f.StringVar(&n.URL, "nats-url", nats.DefaultURL, "NATS servers, separated by commas; give a password by the variable, not the flag")
	f.StringVar(&n.Credentials, "nats-credentials", "", "a NATS .creds file")
	f.Check(func() error {
		_, err := n.hosts()
		return err
	})
	f.Check(func() error {
		if _, err := os.Stat(n.Credentials); err != nil && n.Credentials != "" {
			return fmt.Errorf("%s: %w", Setting("nats-credentials"), err)
		}
		return nil
	})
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
func (n *NATS) Authentication() []nats.Option {
	if n.Credentials == "" {
		return nil
	}
	return []nats.Option{nats.UserCredentials(n.Credentials)}
}

// Connect waits for NATS and returns a connection that reconnects for ever.
// Credentials that are refused at the start are an error.
func (n *NATS) Connect(ctx context.Context) (*nats.Conn, error) {
	hosts, err := n.hosts()
	if err != nil {
		return nil, err
	}
	log := zerolog.Ctx(ctx)
	options := []nats.Option{
		nats.Name(n.Name),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(250 * time.Millisecond),
		nats.PingInterval(10 * time.Second), // The default leaves a dead link unnoticed for minutes.
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { log.Warn().Err(err).Msg("lost NATS, reconnecting") }),
		nats.ReconnectHandler(func(*nats.Conn) { log.Info().Msg("reconnected to NATS") }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn().Err(err).Msg("NATS reported an error") }),
	}
	options = append(options, n.Authentication()...)
	var conn *nats.Conn
	err = waitFor(ctx, "NATS", hosts, func() (err error) {
		conn, err = nats.Connect(n.URL, options...)
		if errors.Is(err, nats.ErrAuthorization) {
			return hopeless{fmt.Errorf("NATS at %s refused the credentials: check %s", hosts, Setting("nats-url"))}
		}
		return err
	})
	return conn, err
}
