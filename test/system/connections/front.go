package connections

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/lullwake/lullwake/internal/dev/ports"
)

// Front stands before a real Temporal as Temporal Cloud's endpoint does: it speaks TLS, and may
// ask for a client certificate or an API key.
type Front struct {
	Address string

	t       testing.TB
	backend *grpc.ClientConn
	server  *grpc.Server

	mu      sync.Mutex
	rules   Rules
	methods []string
}

// Rules are what a [Front] asks of its clients.
type Rules struct {
	Certificates Certificates
	// ClientCA and APIKey are asked for if set.
	ClientCA, APIKey string
	// Operator lets the operator API through, which Temporal Cloud does not.
	Operator bool
}

// StartFront starts a front that ends with the test.
func StartFront(t testing.TB, temporalAddress string, rules Rules) *Front {
	t.Helper()
	backend, err := grpc.NewClient(temporalAddress, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	f := &Front{Address: FreeAddress(t), t: t, backend: backend}
	f.serve(rules)
	t.Cleanup(func() {
		f.server.Stop()
		_ = backend.Close()
	})
	return f
}

// FreeAddress returns an address on loopback that is the test's until it ends.
func FreeAddress(t testing.TB) string {
	block, err := ports.Reserve(0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = block.Close() })
	return ports.Address(block.Port(0))
}

// Restart drops every connection, and serves under new rules.
func (f *Front) Restart(rules Rules) {
	f.server.Stop()
	f.serve(rules)
}

// SetAPIKey revokes the key, on the connections that exist too.
func (f *Front) SetAPIKey(key string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rules.APIKey = key
}

// Methods returns the name of each call so far.
func (f *Front) Methods() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.methods)
}

func (f *Front) serve(rules Rules) {
	pair, err := tls.LoadX509KeyPair(rules.Certificates.Cert, rules.Certificates.Key)
	require.NoError(f.t, err)
	config := &tls.Config{Certificates: []tls.Certificate{pair}}
	if rules.ClientCA != "" {
		authority, err := os.ReadFile(rules.ClientCA)
		require.NoError(f.t, err)
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		require.True(f.t, config.ClientCAs.AppendCertsFromPEM(authority))
	}
	listener, err := net.Listen("tcp", f.Address)
	require.NoError(f.t, err)
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(config)), grpc.UnknownServiceHandler(f.forward))
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rules, f.server = rules, server
	go func() { _ = server.Serve(listener) }() // It returns at Stop.
}

// forward relies on Temporal's calls being unary, and on a message keeping the fields that it does not know.
func (f *Front) forward(_ any, stream grpc.ServerStream) error {
	ctx := stream.Context()
	method, _ := grpc.Method(ctx)
	if err := f.admit(ctx, method); err != nil {
		return err
	}
	var request, response emptypb.Empty
	if err := stream.RecvMsg(&request); err != nil {
		return err
	}
	headers, _ := metadata.FromIncomingContext(ctx)
	if err := f.backend.Invoke(metadata.NewOutgoingContext(ctx, headers), method, &request, &response); err != nil {
		return err
	}
	return stream.SendMsg(&response)
}

func (f *Front) admit(ctx context.Context, method string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.methods = append(f.methods, method)
	if f.rules.APIKey != "" && !slices.Contains(metadata.ValueFromIncomingContext(ctx, "authorization"), "Bearer "+f.rules.APIKey) {
		return status.Error(codes.Unauthenticated, "invalid API key")
	}
	if !f.rules.Operator && strings.Contains(method, "OperatorService") {
		return status.Error(codes.PermissionDenied, "request unauthorized")
	}
	return nil
}
