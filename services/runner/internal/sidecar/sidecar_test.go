package sidecar

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/identity"
)

const (
	patience = time.Minute
	hour     = 3_600_000
)

// call is a request that waits for the test to play the broker.
type call struct {
	Path, Tenant, Session, Epoch, Bootstrap, Token, Capability string
}

type reply struct {
	status int
	body   any
}

type rig struct {
	t       *testing.T
	dir     string
	socket  string
	broker  *httptest.Server
	calls   chan call
	replies chan reply
	stop    func()
	log     bytes.Buffer
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	// t.TempDir may be too long for a socket's path.
	dir, err := os.MkdirTemp("", "sidecar")
	require.NoError(t, err)
	r := &rig{t: t, dir: dir, socket: filepath.Join(dir, "sock"), calls: make(chan call), replies: make(chan reply)}
	r.broker = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		c := call{Path: request.URL.Path}
		_ = json.NewDecoder(request.Body).Decode(&c)
		select {
		case r.calls <- c:
		case <-t.Context().Done():
			return
		}
		select {
		case answer := <-r.replies:
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(answer.status)
			_ = json.NewEncoder(w).Encode(answer.body)
		case <-t.Context().Done():
		}
	}))
	r.setToken("secret-token")
	r.start()
	t.Cleanup(func() {
		r.stop()
		r.broker.Close()
		assert.NotContains(t, r.log.String(), "secret-")
		assert.NoError(t, os.RemoveAll(dir))
	})
	return r
}

func (r *rig) setToken(token string) {
	require.NoError(r.t, os.WriteFile(filepath.Join(r.dir, "token"), []byte(token+"\n"), 0o600))
}

func (r *rig) stateFile() string { return filepath.Join(r.dir, "state") }

func (r *rig) start() {
	listener, err := net.Listen("unix", r.socket)
	require.NoError(r.t, err)
	ctx, cancel := context.WithCancel(zerolog.New(zerolog.SyncWriter(&r.log)).WithContext(r.t.Context()))
	var running sync.WaitGroup
	running.Go(func() {
		Run(ctx, Config{Listener: listener, TokenFile: filepath.Join(r.dir, "token"), StateFile: r.stateFile()})
	})
	r.stop = func() { cancel(); running.Wait() }
}

func (r *rig) delivery(ident string) identity.Delivery {
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.broker.Certificate().Raw})
	return identity.Delivery{BrokerURL: r.broker.URL, BrokerCA: string(ca), Tenant: "t", Session: "s", Identity: ident, Bootstrap: "secret-bootstrap"}
}

// send returns a function that waits for the receipt's error.
func (r *rig) send(delivery any) func() string {
	conn, err := net.Dial("unix", r.socket)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	require.NoError(r.t, conn.SetDeadline(time.Now().Add(patience)))
	require.NoError(r.t, json.NewEncoder(conn).Encode(delivery))
	return func() string {
		var receipt identity.Receipt
		require.NoError(r.t, json.NewDecoder(conn).Decode(&receipt))
		assert.NotContains(r.t, receipt.Error, "secret-")
		return receipt.Error
	}
}

func (r *rig) next() call {
	select {
	case c := <-r.calls:
		return c
	case <-time.After(patience):
		require.FailNow(r.t, "the broker was not called")
		return call{}
	}
}

func (r *rig) answer(status int, body any) call {
	c := r.next()
	r.replies <- reply{status, body}
	return c
}

func (r *rig) attest(ident string, milliseconds int64) call {
	receipt := r.send(r.delivery(ident))
	c := r.answer(http.StatusOK, identity.Lease{Milliseconds: milliseconds, Capability: "secret-" + ident})
	require.Empty(r.t, receipt())
	return c
}

func (r *rig) ended() bool {
	_, err := os.Stat(r.stateFile())
	return os.IsNotExist(err)
}

func renewalOf(ident string) call {
	return call{Path: identity.RenewPath, Tenant: "t", Session: "s", Epoch: ident, Capability: "secret-" + ident}
}

func TestItAttestsAndRenewsUntilItIsRefused(t *testing.T) {
	r, began := newRig(t), time.Now()
	assert.Equal(t, call{Path: identity.AttestPath, Tenant: "t", Session: "s", Epoch: "e", Bootstrap: "secret-bootstrap", Token: "secret-token"}, r.attest("e", 200))
	assert.Equal(t, renewalOf("e"), r.answer(http.StatusOK, identity.Lease{Milliseconds: 200}))
	assert.GreaterOrEqual(t, time.Since(began), 160*time.Millisecond)
	assert.Equal(t, renewalOf("e"), r.answer(http.StatusForbidden, identity.Refusal{Code: identity.CodeUnknownIdentity}))
	require.Eventually(t, r.ended, patience, time.Millisecond)

	r.setToken("secret-rotated")
	assert.Equal(t, "secret-rotated", r.attest("next", hour).Token)
}

func TestARestartGoesOnRenewingThroughAnOutage(t *testing.T) {
	r, began := newRig(t), time.Now()
	r.attest("e", hour)
	r.stop()
	info, err := os.Stat(r.stateFile())
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode().Perm())
	h, err := loadHolding(r.stateFile())
	require.NoError(t, err)
	assert.WithinRange(t, h.RenewAt, began.Add(48*time.Minute), time.Now().Add(48*time.Minute))
	h.RenewAt = time.Now()
	h.save(t.Context(), r.stateFile())

	r.start()
	r.answer(http.StatusServiceUnavailable, identity.Refusal{Code: identity.CodeUnavailable})
	r.answer(http.StatusTooManyRequests, identity.Refusal{Code: identity.CodeTooManyAttempts})
	r.answer(http.StatusBadGateway, "not a broker")
	assert.Equal(t, renewalOf("e"), r.answer(http.StatusOK, identity.Lease{Milliseconds: 1}))

	// Once the lease has run out, it gives up.
	r.next()
	time.Sleep(time.Millisecond)
	r.replies <- reply{http.StatusServiceUnavailable, identity.Refusal{Code: identity.CodeUnavailable}}
	require.Eventually(t, r.ended, patience, time.Millisecond)
}

func TestOnlyAnAttestedIdentityReplacesTheOneThatIsHeld(t *testing.T) {
	r := newRig(t)
	held := func() string {
		h, err := loadHolding(r.stateFile())
		require.NoError(t, err)
		return h.Renewal.Identity
	}
	r.attest("first", hour)
	receipt := r.send(r.delivery("stale"))
	r.answer(http.StatusForbidden, identity.Refusal{Code: identity.CodeUnknownIdentity, Message: "why"})
	assert.Equal(t, "the broker refused: unknown_epoch: why", receipt())
	assert.Equal(t, "first", held())
	r.attest("second", hour)
	assert.Equal(t, "second", held())
}

func TestAFailedHandshakeNamesItsCause(t *testing.T) {
	r := newRig(t)
	for cause, spoil := range map[string]func(*identity.Delivery){
		"is not https":       func(d *identity.Delivery) { d.BrokerURL = "http://" + r.broker.Listener.Addr().String() },
		"no PEM certificate": func(d *identity.Delivery) { d.BrokerCA = "nonsense" },
		"failed to verify":   func(d *identity.Delivery) { d.BrokerCA = "" },
	} {
		delivery := r.delivery("e")
		spoil(&delivery)
		assert.Contains(t, r.send(delivery)(), cause)
	}
	assert.Contains(t, r.send("text")(), "read the delivery")

	// Each of these gets one request, which may have spent the value: a second would go unanswered.
	for cause, answer := range map[string]reply{
		"status 307":  {http.StatusTemporaryRedirect, nil},
		"status 200":  {http.StatusOK, identity.Lease{}},
		"unavailable": {http.StatusServiceUnavailable, identity.Refusal{Code: identity.CodeUnavailable}},
	} {
		receipt := r.send(r.delivery("e"))
		r.answer(answer.status, answer.body)
		assert.Contains(t, receipt(), cause)
	}
	assert.True(t, r.ended())

	require.NoError(t, os.Remove(filepath.Join(r.dir, "token")))
	assert.Contains(t, r.send(r.delivery("e"))(), "read the projected token")
}
