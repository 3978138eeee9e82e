package service

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/lullwake/lullwake/internal/telemetry"
	"github.com/lullwake/lullwake/internal/textfile"
)

const (
	temporalCallTimeout = 10 * time.Second
	// pollTime is a little over the least that Temporal takes without a warning.
	pollTime = 12 * time.Second
)

// Temporal says how to reach Temporal.
type Temporal struct {
	Address   string
	Namespace string
	// NamespaceID tells it from any other that has had its name. [Temporal.CheckSetup] sets it.
	NamespaceID string

	wantsTLS   bool
	tls        clientTLS
	serverName string
	apiKeyFile string
	apiKey     renewed[string]
}

// TemporalFlags declares the flags that fill a Temporal.
func TemporalFlags(f *Flags) *Temporal {
	t := &Temporal{Namespace: client.DefaultNamespace}
	f.StringVar(&t.Address, "temporal-address", "127.0.0.1:7233", "host:port of Temporal's frontend")
	f.Required(&t.Namespace, "temporal-namespace", "the Temporal namespace, which must exist")
	f.Check(func() error {
		if _, port, err := net.SplitHostPort(t.Address); err != nil || port == "" || strings.Contains(t.Address, "/") {
			return fmt.Errorf("%s must be host:port", Setting("temporal-address"))
		}
		return nil
	})
	f.BoolVar(&t.wantsTLS, "temporal-tls", false, "use TLS for Temporal, as a CA file, certificate, server name or API key also does")
	t.tls.declare(f, "temporal", "Temporal")
	f.StringVar(&t.serverName, "temporal-server-name", "", "the name that Temporal's certificate must have (default the address's host)")
	f.File(&t.apiKeyFile, "temporal-api-key-file", "a file with an API key for Temporal", func() error {
		return t.apiKey.follow("API key", t.readAPIKey)
	})
	return t
}

func (t *Temporal) usesTLS() bool {
	return t.wantsTLS || t.tls.caFile != "" || t.tls.certFile != "" || t.serverName != "" || t.apiKeyFile != ""
}

func (t *Temporal) readAPIKey() (string, error) {
	content, err := textfile.Read(t.apiKeyFile)
	if err != nil {
		return "", err
	}
	key := strings.TrimSpace(string(content))
	if key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("the file must hold one key and nothing else")
	}
	return key, nil
}

// Connect waits until Temporal answers and has what [Temporal.CheckSetup] looks for.
// Credentials that are refused at the start are an error. The service comes to [DependOn] it.
func (t *Temporal) Connect(ctx context.Context) (client.Client, error) {
	var temporal client.Client
	err := WaitFor(ctx, "Temporal", t.Address, func() (err error) {
		if temporal, err = t.Dial(ctx); err != nil {
			return err
		}
		if err = t.CheckSetup(ctx, temporal); err != nil {
			temporal.Close()
		}
		return err
	})
	if err == nil {
		// Temporal's own health check passes without a database, and with credentials that have expired.
		DependOn(ctx, "Temporal", func(ctx context.Context) error {
			_, err := t.FindNamespace(ctx, temporal)
			return err
		})
	}
	return temporal, err
}

// Dial tries once to connect.
func (t *Temporal) Dial(ctx context.Context) (client.Client, error) {
	options := client.Options{
		HostPort:  t.Address,
		Namespace: t.Namespace,
		Logger:    telemetry.Temporal(*zerolog.Ctx(ctx)),
		ConnectionOptions: client.ConnectionOptions{
			// Messages are small, so compressing them would only cost time.
			GrpcCompression: &client.GrpcCompressionNone{},
			DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(shortenPolls), grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: firstRetryDelay, Multiplier: 1.6, Jitter: 0.2, MaxDelay: maxRetryDelay},
				MinConnectTimeout: temporalCallTimeout,
			})},
		},
	}
	t.secure(ctx, &options)
	dialing, cancel := context.WithTimeout(ctx, temporalCallTimeout)
	defer cancel()
	temporal, err := client.DialContext(dialing, options)
	return temporal, t.explain(err)
}

// shortenPolls has the polls of a worker that falls silent end before its tasks are given up on.
// Temporal would keep them for a minute, and hand them those tasks' successors.
func shortenPolls(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if method == workflowservice.WorkflowService_PollActivityTaskQueue_FullMethodName || method == workflowservice.WorkflowService_PollWorkflowTaskQueue_FullMethodName {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, pollTime)
		defer cancel()
	}
	return invoke(ctx, method, request, reply, conn, options...)
}

func (t *Temporal) secure(ctx context.Context, options *client.Options) {
	if !t.usesTLS() {
		return
	}
	connection := &options.ConnectionOptions
	connection.TLS = &tls.Config{ServerName: t.serverName}
	connection.DialOptions = append(connection.DialOptions, grpc.WithTransportCredentials(rereadTLS{credentials.NewTLS(connection.TLS), &t.tls}))
	if t.apiKeyFile != "" {
		options.Credentials = client.NewAPIKeyDynamicCredentials(func(context.Context) (string, error) { return t.apiKey.current(ctx), nil })
	}
}

// rereadTLS reads the files for each handshake, because a tls.Config cannot change its roots.
type rereadTLS struct {
	credentials.TransportCredentials
	files *clientTLS
}

func (r rereadTLS) ClientHandshake(ctx context.Context, serverName string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	config, err := r.files.read()
	if err != nil {
		return nil, nil, err
	}
	return credentials.NewTLS(config).ClientHandshake(ctx, serverName, conn)
}

// explain names the settings to check if Temporal and this client do not accept each other.
func (t *Temporal) explain(err error) error {
	if err == nil {
		return nil
	}
	server := "Temporal at " + t.Address
	_, denied := errors.AsType[*serviceerror.PermissionDenied](err)
	switch {
	case denied || status.Code(err) == codes.Unauthenticated:
		credential := "temporal-api-key-file"
		if t.apiKeyFile == "" && t.tls.certFile != "" {
			credential = "temporal-cert-file"
		}
		return refusal{fmt.Errorf("%s refused the credentials: check %s and %s: %w", server, Setting(credential), Setting("temporal-namespace"), err)}
	case strings.Contains(err.Error(), "does not look like a TLS handshake"):
		return refusal{fmt.Errorf("%s does not offer TLS: check %s, and the settings that imply %s", server, Setting("temporal-address"), Setting("temporal-tls"))}
	case !t.usesTLS() && strings.Contains(err.Error(), "server preface"):
		// A proxy with nothing behind it yet hangs up in the same way, so this is no refusal.
		return fmt.Errorf("%s hung up; if it wants TLS, give %s: %w", server, Setting("temporal-tls"), err)
	}
	return t.tls.explain(server, "temporal-server-name", err)
}
