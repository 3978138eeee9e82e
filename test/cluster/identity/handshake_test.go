//go:build cluster

package identity

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	authv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/internal/store"
)

// badHandshakes plays the worker and the sidecar, for pods whose profile leaves them unattested.
// Each attempt differs in one thing from the last, which succeeds.
func (r sharedRig) badHandshakes(t *testing.T) {
	s, other := r.open(t, "by-hand"), r.open(t, "by-hand")
	s.Run("true")
	other.Run("true")
	pod, here, elsewhere := s.pod(), s.caller(), other.caller()
	pending := func(life time.Duration) identity.Attestation {
		bootstrap, hash := identity.NewSecret()
		id := rand.Text()
		s.saveEpoch(store.Identity{
			ID: id, Profile: "attested", Bootstrap: hash, BootstrapExpires: time.Now().Add(life),
			Namespace: pod.Namespace, Pod: pod.Name, PodUID: string(pod.UID), SandboxUID: string(metav1.GetControllerOf(pod).UID),
		})
		return identity.Attestation{Address: s.Address, Identity: id, Bootstrap: bootstrap, Token: r.projectedToken(t, pod)}
	}
	withToken := func(token string) identity.Attestation {
		attempt := pending(time.Hour)
		attempt.Token = token
		return attempt
	}
	refused := func(code string, from caller, attempt identity.Attestation) {
		t.Helper()
		require.Equal(t, code, from.attest(attempt))
		require.False(t, s.epoch().Live(time.Now()))
		here.requireAnswers(unknown)
	}

	refused(identity.CodeBootstrapExpired, here, pending(-time.Second))
	refused(identity.CodeWrongToken, here, withToken(r.projectedToken(t, other.pod())))
	refused(identity.CodeBadToken, here, withToken(r.tokenFor(t, pod, "another-audience")))
	refused(identity.CodeBadToken, here, withToken(r.tokenFor(t, pod)))
	guess := pending(time.Hour)
	guess.Bootstrap, _ = identity.NewSecret()
	refused(identity.CodeWrongBootstrap, here, guess)
	stolen := pending(time.Hour)
	refused(identity.CodeWrongAddress, elsewhere, stolen)
	refused(identity.CodeBootstrapUsed, here, stolen)

	good := withToken(r.tokenFor(t, pod, identity.Audience))
	require.Empty(t, here.attest(good))
	require.Equal(t, identity.CodeBootstrapUsed, here.attest(good))
	require.Equal(t, identity.CodeBootstrapUsed, elsewhere.attest(good))
	require.Equal(t, good.Identity, s.requireBound().ID)
	here.requireAnswers(servedAs(s))
	elsewhere.requireAnswers(unknown)
}

// attest returns the code of the broker's refusal, or nothing if it accepts.
func (c caller) attest(attempt identity.Attestation) string {
	c.t.Helper()
	body, err := json.Marshal(attempt)
	require.NoError(c.t, err)
	reply, err := c.client().Post(c.rig.brokerURL()+identity.AttestPath, "application/json", bytes.NewReader(body))
	require.NoError(c.t, err)
	defer reply.Body.Close()
	var refusal identity.Refusal
	require.NoError(c.t, json.NewDecoder(reply.Body).Decode(&refusal))
	require.Equal(c.t, refusal.Code == "", reply.StatusCode == http.StatusOK)
	return refusal.Code
}

// tokenFor returns a token that is bound to a pod. With no audience, it is for the API server.
func (r *rig) tokenFor(t *testing.T, pod *corev1.Pod, audiences ...string) string {
	issued, err := r.ns.Core.ServiceAccounts(pod.Namespace).CreateToken(t.Context(), pod.Spec.ServiceAccountName, &authv1.TokenRequest{
		Spec: authv1.TokenRequestSpec{
			Audiences:      audiences,
			BoundObjectRef: &authv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	return issued.Status.Token
}
