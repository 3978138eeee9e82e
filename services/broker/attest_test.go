package broker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	k8stesting "k8s.io/client-go/testing"

	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/internal/store"
)

func TestAttestationBindsTheIdentityOnce(t *testing.T) {
	r := newRig(t)
	for session, ip := range map[string]netip.Addr{"four": podIP, "six": netip.MustParseAddr("fd00::1")} {
		s := r.live(session, ip)
		assert.Equal(t, []string{"get pods", "create tokenreviews", "get pods"}, r.calls())
		binding, ident, err := r.store.Holder(t.Context(), ip)
		require.NoError(t, err)
		assert.Equal(t, s.request.Address, binding.Address)
		assert.Equal(t, ip, ident.IP)
		assert.WithinDuration(t, time.Now().Add(DefaultLease), ident.LeaseUntil, patience)
		assert.NotContains(t, fmt.Sprint(ident), s.renewal.Capability)

		assert.Equal(t, identity.CodeBootstrapUsed, codeOf(s.attest()))
		assert.Empty(t, r.calls())
		assert.Equal(t, ident, s.identity(), "a replay changed the epoch")
	}
}

func TestWithoutTheBootstrapValueNothingIsAskedOrChanged(t *testing.T) {
	r := newRig(t)
	for name, c := range map[string]struct {
		code  string
		spoil func(*sandbox)
	}{
		"session":  {identity.CodeUnknownIdentity, func(s *sandbox) { s.request.Session = "nobody" }},
		"no-epoch": {identity.CodeUnknownIdentity, func(s *sandbox) { s.request.Session, s.request.Identity = "nobody", "" }},
		"epoch":    {identity.CodeUnknownIdentity, func(s *sandbox) { s.request.Identity = "another" }},
		"revoked":  {identity.CodeUnknownIdentity, (*sandbox).revoke},
		"wildcard": {identity.CodeBadRequest, func(s *sandbox) { s.request.Session = "*" }},
		"no-token": {identity.CodeBadRequest, func(s *sandbox) { s.request.Token = "" }},
		"wrong":    {identity.CodeWrongBootstrap, func(s *sandbox) { s.request.Bootstrap += "x" }},
		"empty":    {identity.CodeWrongBootstrap, func(s *sandbox) { s.request.Bootstrap = "" }},
		"hash":     {identity.CodeWrongBootstrap, func(s *sandbox) { s.request.Bootstrap = s.identity().Bootstrap }},
		"expired": {identity.CodeBootstrapExpired, func(s *sandbox) {
			s.changeIdentity(func(e *store.Identity) { e.BootstrapExpires = time.Now() })
		}},
	} {
		s := r.pending(name, podIP)
		c.spoil(s)
		before := s.identity()
		assert.Equal(t, c.code, codeOf(s.attest()), name)
		assert.Equal(t, before, s.identity(), name)
		assert.Empty(t, r.calls(), name)
	}
}

func TestBadEvidenceIsRefusedAndSpendsTheBootstrapValue(t *testing.T) {
	r := newRig(t)
	neighbour := r.pending("neighbour", otherIP)
	duringReview := func(do func(*sandbox)) func(*sandbox) { return func(s *sandbox) { r.onReview = func() { do(s) } } }
	for name, c := range map[string]struct {
		code  string
		spoil func(*sandbox)
	}{
		"deleted":     {identity.CodePodGone, deaths["deleted"]},
		"terminating": {identity.CodePodGone, deaths["terminating"]},
		"failed":      {identity.CodePodGone, deaths["failed"]},
		"replaced":    {identity.CodePodGone, deaths["replaced"]},
		"source":      {identity.CodeWrongAddress, func(s *sandbox) { s.ip = otherIP }},
		"account":     {identity.CodeWrongServiceAccount, onPod(func(p *corev1.Pod) { p.Spec.ServiceAccountName = "default" })},
		"orphan":      {identity.CodeWrongOwner, onPod(func(p *corev1.Pod) { p.OwnerReferences = nil })},
		"owner":       {identity.CodeWrongOwner, onPod(func(p *corev1.Pod) { p.OwnerReferences[0].UID = "box-neighbour" })},
		"owner-kind":  {identity.CodeWrongOwner, onPod(func(p *corev1.Pod) { p.OwnerReferences[0].Kind = "Job" })},
		"controller":  {identity.CodeWrongOwner, onPod(func(p *corev1.Pod) { p.OwnerReferences[0].Controller = nil })},
		"network":     {identity.CodeHostNetwork, onPod(func(p *corev1.Pod) { p.Spec.HostNetwork = true })},

		"rejected":    {identity.CodeBadToken, func(s *sandbox) { s.review.Authenticated = false }},
		"audience":    {identity.CodeBadToken, func(s *sandbox) { s.review.Audiences = []string{"kubernetes"} }},
		"no-audience": {identity.CodeBadToken, func(s *sandbox) { s.review.Audiences = nil }},
		"neighbours":  {identity.CodeWrongToken, func(s *sandbox) { s.request.Token = neighbour.request.Token }},
		"namespace":   {identity.CodeWrongToken, func(s *sandbox) { s.review.User.Username = "system:serviceaccount:other:" + serviceAccount }},
		"unbound":     {identity.CodeWrongToken, func(s *sandbox) { s.review.User.Extra = nil }},
		"pod-name":    {identity.CodeWrongToken, func(s *sandbox) { s.review.User.Extra["authentication.kubernetes.io/pod-name"][0] = "other" }},
		"earlier-pod": {identity.CodeWrongToken, func(s *sandbox) { s.review.User.Extra["authentication.kubernetes.io/pod-uid"][0] = "earlier" }},

		"deleted-meanwhile": {identity.CodePodGone, duringReview((*sandbox).deletePod)},
		"moved-meanwhile":   {identity.CodeWrongAddress, duringReview(deaths["moved"])},
		"revoked-meanwhile": {identity.CodeUnknownIdentity, duringReview((*sandbox).revoke)},
	} {
		r.onReview = func() {}
		s := r.pending(name, podIP)
		c.spoil(s)
		assert.Equal(t, c.code, codeOf(s.attest()), name)
		assert.False(t, s.identity().Live(time.Now()), name)
		assert.Empty(t, s.identity().Bootstrap, name)
	}
	r.onReview = func() {}
	assert.NoError(t, neighbour.attest())
}

// race attests all at once, and counts the outcomes.
func race(sandboxes ...*sandbox) map[string]int {
	var (
		racers   sync.WaitGroup
		mu       sync.Mutex
		outcomes = map[string]int{}
	)
	for _, s := range sandboxes {
		racers.Go(func() {
			_, err := s.authority.Attest(s.t.Context(), s.ip, s.request)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				outcomes["live"]++
			} else {
				outcomes[codeOf(err)]++
			}
		})
	}
	racers.Wait()
	return outcomes
}

func TestRacingAttestationsHaveOneWinner(t *testing.T) {
	r, ip := newRig(t), podIP
	for round := range 10 {
		s := r.pending(fmt.Sprint("same", round), nextIP(&ip))
		assert.Equal(t, map[string]int{"live": 1, identity.CodeBootstrapUsed: 3}, race(s, s, s, s))

		shared := nextIP(&ip)
		rivals := []*sandbox{r.pending(fmt.Sprint("a", round), shared), r.pending(fmt.Sprint("b", round), shared), r.pending(fmt.Sprint("c", round), shared)}
		assert.Equal(t, map[string]int{"live": 1, identity.CodeAddressTaken: 2}, race(rivals...))
	}
}

func TestAnAddressPassesOnOnlyOnceItsPodHasLostIt(t *testing.T) {
	r, ip := newRig(t), podIP
	for name, die := range deaths {
		older := r.live("older-"+name, nextIP(&ip))
		newer := r.pending("newer-"+name, older.ip)
		err := newer.attest()
		require.Equal(t, identity.CodeAddressTaken, codeOf(err), name)
		assert.NotContains(t, err.Error(), "older")
		require.NoError(t, older.renew(), name)

		die(older)
		newer.newIdentity()
		require.NoError(t, newer.attest(), name)
		assert.Empty(t, older.identity().ID, name)
	}

	// An identity that is bound, and not yet live, holds its address too.
	halfway := r.pending("halfway", nextIP(&ip))
	require.NoError(t, r.store.SaveBinding(t.Context(), ip, &store.Binding{Address: halfway.request.Address, Epoch: halfway.request.Identity}))
	assert.Equal(t, identity.CodeAddressTaken, codeOf(r.pending("rival", ip).attest()))

	// An API server that cannot say costs the holder nothing.
	older, newer := r.live("older", podIP), r.pending("newer", podIP)
	r.cluster.PrependReactor("get", "pods", func(action k8stesting.Action) (bool, runtime.Object, error) {
		return action.(k8stesting.GetAction).GetName() == older.pod.Name, nil, errors.New("etcd is away")
	})
	assert.ErrorContains(t, newer.attest(), "etcd is away")
	assert.ErrorContains(t, older.renew(), "etcd is away")
	assert.True(t, older.identity().Live(time.Now()))
	assert.False(t, newer.identity().Live(time.Now()))

	// A pod's next identity takes over from its last.
	older.cluster.ReactionChain = older.cluster.ReactionChain[1:]
	older.newIdentity()
	assert.NoError(t, older.attest())
}

func TestRenewal(t *testing.T) {
	r, ip := newRig(t), otherIP
	s := r.live("good", podIP)
	before := s.identity().LeaseUntil
	require.NoError(t, s.renew())
	require.NoError(t, s.renew(), "the capability token is not used up")
	assert.True(t, s.identity().LeaseUntil.After(before))

	for name, c := range map[string]struct {
		code  string
		spoil func(*sandbox)
	}{
		"capability": {identity.CodeWrongCapability, func(other *sandbox) { other.renewal.Capability = s.renewal.Capability }},
		"bootstrap":  {identity.CodeWrongCapability, func(s *sandbox) { s.renewal.Capability = s.request.Bootstrap }},
		"pending": {identity.CodeWrongCapability, func(s *sandbox) {
			s.newIdentity()
			s.renewal.Identity, s.renewal.Capability = s.request.Identity, ""
		}},
		"source":   {identity.CodeWrongAddress, func(s *sandbox) { s.ip = podIP }},
		"revoked":  {identity.CodeUnknownIdentity, (*sandbox).revoke},
		"replaced": {identity.CodeUnknownIdentity, (*sandbox).newIdentity},
		"lapsed":   {identity.CodeLeaseLapsed, func(s *sandbox) { s.changeIdentity(func(e *store.Identity) { e.LeaseUntil = time.Now() }) }},
	} {
		s := r.live(name, nextIP(&ip))
		c.spoil(s)
		before := s.identity()
		r.calls()
		assert.Equal(t, c.code, codeOf(s.renew()), name)
		assert.Equal(t, before, s.identity(), name)
		assert.Empty(t, r.calls(), name)
	}

	s.deletePod()
	assert.Equal(t, identity.CodePodGone, codeOf(s.renew()))
	assert.Empty(t, s.identity().ID)
}

func TestAnswersOverHTTP(t *testing.T) {
	r := newRig(t)
	handler := r.authority.Handler()
	var log bytes.Buffer
	post := func(from netip.Addr, path string, message any) (int, string) {
		body, err := json.Marshal(message)
		require.NoError(t, err)
		request := httptest.NewRequestWithContext(zerolog.New(&log).WithContext(t.Context()), http.MethodPost, path, bytes.NewReader(body))
		request.RemoteAddr = netip.AddrPortFrom(from, 1).String()
		request.Header.Set("X-Forwarded-For", podIP.String())
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, request)
		return response.Code, response.Body.String()
	}
	expect := func(status int, code string, from netip.Addr, message any) string {
		t.Helper()
		got, body := post(from, identity.AttestPath, message)
		assert.Equal(t, status, got)
		assert.Contains(t, body, `"code":"`+code+`"`)
		return body
	}

	s := r.pending("s", podIP)
	expect(http.StatusForbidden, identity.CodeWrongAddress, otherIP, s.request)
	s.newIdentity()
	expect(http.StatusBadRequest, identity.CodeBadRequest, otherIP, "text")
	huge, noIdentity, noSession := s.request, s.request, s.request
	huge.Token, noIdentity.Identity, noSession.Session = strings.Repeat("x", identity.MaxMessage), "guess", "guess"
	expect(http.StatusBadRequest, identity.CodeBadRequest, otherIP, huge)
	assert.Equal(t, expect(http.StatusForbidden, identity.CodeUnknownIdentity, otherIP, noIdentity),
		expect(http.StatusForbidden, identity.CodeUnknownIdentity, otherIP, noSession), "the answer tells which sessions exist")

	// One source's flood, even in this session's name, leaves the handshake alone.
	guess := s.request
	guess.Bootstrap = "guess"
	r.calls()
	for attempts, status := 0, 0; status != http.StatusTooManyRequests; attempts++ {
		require.Less(t, attempts, 5000)
		status, _ = post(otherIP, identity.AttestPath, guess)
	}
	assert.Empty(t, r.calls())
	status, body := post(netip.AddrFrom16(podIP.As16()), identity.AttestPath, s.request)
	require.Equal(t, http.StatusOK, status, body)
	var lease identity.Lease
	require.NoError(t, json.Unmarshal([]byte(body), &lease))
	assert.Equal(t, DefaultLease, lease.Duration())
	status, body = post(podIP, identity.RenewPath, identity.Renewal{Address: s.request.Address, Identity: s.request.Identity, Capability: lease.Capability})
	assert.Equal(t, http.StatusOK, status)
	assert.JSONEq(t, `{"leaseMs":600000}`, body)

	r.conn.Close()
	assert.NotContains(t, expect(http.StatusServiceUnavailable, identity.CodeUnavailable, podIP, s.request), "LULLWAKE_IDENTITY")
	assert.Contains(t, log.String(), "LULLWAKE_IDENTITY")
	assert.Contains(t, log.String(), `"session":"s"`)
	for _, secret := range []string{s.request.Bootstrap, s.request.Token, lease.Capability} {
		assert.NotContains(t, log.String(), secret)
	}
}
