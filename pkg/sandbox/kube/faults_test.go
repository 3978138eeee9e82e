package kube

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/workqueue"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

func providerFor(t *testing.T, apiServer http.HandlerFunc) *Provider {
	server := httptest.NewServer(apiServer)
	t.Cleanup(server.Close)
	p, err := New(Config{REST: &rest.Config{Host: server.URL}, Installation: "test"})
	require.NoError(t, err)
	return p
}

func answer(code int, body any) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_ = json.NewEncoder(w).Encode(body)
	}
}

func fail(err *apierrors.StatusError) http.HandlerFunc {
	status := err.ErrStatus
	status.Kind, status.APIVersion = "Status", "v1"
	return answer(int(status.Code), status)
}

func TestFailedCallsAreNeverAbsence(t *testing.T) {
	for name, test := range map[string]struct {
		server  http.HandlerFunc
		refused bool
		message string
	}{
		"no such API group": {http.NotFound, true, "is agent-sandbox installed"},
		"no such resource":  {fail(apierrors.NewNotFound(schema.GroupResource{}, "")), true, "is agent-sandbox installed"},
		"forbidden":         {fail(apierrors.NewForbidden(schema.GroupResource{}, "x", errors.New("no role"))), true, "no role"},
		"invalid":           {fail(apierrors.NewInvalid(schema.GroupKind{}, "x", nil)), true, "is invalid"},
		"expired token":     {fail(apierrors.NewUnauthorized("too old")), false, "too old"},
		"outage":            {fail(apierrors.NewServiceUnavailable("no etcd")), false, "no etcd"},
	} {
		t.Run(name, func(t *testing.T) {
			p, ctx := providerFor(t, test.server), t.Context()
			check := func(status sandbox.Status, err error) {
				t.Helper()
				assert.Zero(t, status)
				assert.ErrorContains(t, err, test.message)
				assert.Equal(t, test.refused, errors.Is(err, sandbox.ErrRefused))
			}
			check(p.Create(ctx, sandbox.Spec{Ref: testRef, Pools: []string{"pool"}}))
			check(p.Get(ctx, testRef))
			check(p.Suspend(ctx, testRef, 1))
			check(p.Resume(ctx, testRef, 1))
			check(p.Delete(ctx, testRef))
			check(sandbox.Status{}, p.Update(ctx, testRef, sandbox.Settings{}))
			_, err := p.Outdated(ctx, testRef)
			check(sandbox.Status{}, err)
			_, err = p.List(ctx, testRef.Namespace)
			check(sandbox.Status{}, err)
		})
	}
}

func TestNewerMarkIsRefused(t *testing.T) {
	claim := readyObjects().claim
	claim.Annotations[formatAnnotation] = "2"
	_, err := providerFor(t, answer(http.StatusOK, claim)).Delete(t.Context(), testRef)
	require.ErrorIs(t, err, sandbox.ErrRefused)
	require.ErrorContains(t, err, "has format 2")
}

func TestLaggingCacheIsNotAbsence(t *testing.T) {
	claim := readyObjects().claim
	for name, test := range map[string]struct {
		server http.HandlerFunc
		retry  int
	}{
		"the claim exists": {answer(http.StatusOK, claim), 0},
		"no answer":        {fail(apierrors.NewServiceUnavailable("no etcd")), 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := &watch{
				provider: providerFor(t, test.server),
				report:   func(status sandbox.Status) { t.Errorf("reported %+v", status) },
				claims:   cache.NewSharedIndexInformer(&cache.ListWatch{}, &claimapi.SandboxClaim{}, 0, nil),
				changed:  workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[sandbox.Ref]()),
			}
			defer w.changed.ShutDown()
			w.notice(cache.DeletedFinalStateUnknown{Obj: claimFactsOf(claim)})
			require.Equal(t, 1, w.changed.Len())
			w.reportNext(t.Context())
			require.Equal(t, test.retry, w.changed.NumRequeues(testRef))
		})
	}
}

// dyingCommand floods standard error and exits.
type dyingCommand struct{ remotecommand.Executor }

func (dyingCommand) StreamWithContext(_ context.Context, options remotecommand.StreamOptions) error {
	_, _ = options.Stdin.Read(make([]byte, 1))
	_, _ = io.WriteString(options.Stderr, "no socket\x1b[2J"+strings.Repeat("x", 1<<20))
	return errors.New("exit code 1")
}

func TestStreamEndsWithItsCause(t *testing.T) {
	conn, err := openStream(t.Context(), dyingCommand{})
	require.NoError(t, err)
	defer conn.Close()
	_, writeErr := conn.Write([]byte("hello"))
	_, readErr := conn.Read(make([]byte, 1))
	for _, err := range []error{writeErr, readErr} {
		require.ErrorContains(t, err, `exit code 1: "no socket\x1b[2J`)
		require.Less(t, len(err.Error()), 2<<10)
	}
}

func TestARefusedLabelDoesNotKeepTheOldExpiry(t *testing.T) {
	claim, later := readyObjects().claim, time.Date(2040, 1, 1, 0, 0, 0, 0, time.UTC)
	var applied []string
	p := providerFor(t, func(w http.ResponseWriter, r *http.Request) {
		patch, _ := io.ReadAll(r.Body)
		if strings.Contains(string(patch), "team") {
			fail(apierrors.NewInvalid(schema.GroupKind{}, "x", nil))(w, r)
			return
		}
		if r.Method == http.MethodPatch {
			applied = append(applied, string(patch))
		}
		answer(http.StatusOK, claim)(w, r)
	})
	err := p.Update(t.Context(), testRef, sandbox.Settings{Labels: map[string]string{"team": "red"}, ExpiresAt: later})
	require.ErrorIs(t, err, sandbox.ErrRefused)
	require.Len(t, applied, 1)
	require.Contains(t, applied[0], `"shutdownTime":"2040-01-01T00:00:00Z"`)
}
