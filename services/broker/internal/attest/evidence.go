package attest

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/rs/zerolog"
	authv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/services/broker/internal/pods"
)

// What a TokenReview says of the pod that a token is bound to.
const (
	podNameKey = "authentication.kubernetes.io/pod-name"
	podUIDKey  = "authentication.kubernetes.io/pod-uid"
)

var errPodGone = refuse(identity.CodePodGone, "the epoch's pod is gone, is being deleted, or has lost its address")

func (a *Authority) checkPod(ctx context.Context, ident *store.Identity, from netip.Addr) error {
	pod, err := a.Pods.Read(ctx, ident)
	if pod == nil {
		return cmp.Or(err, errPodGone)
	}
	owner := metav1.GetControllerOf(pod)
	switch {
	case !pods.Has(pod, from):
		return refuse(identity.CodeWrongAddress,
			"the request comes from %s, which is not the pod's address; no NAT or proxy may stand between a pod and the broker", from)
	case pod.Spec.ServiceAccountName != a.ServiceAccount:
		return refuse(identity.CodeWrongServiceAccount, "the pod does not run as the ServiceAccount %s", a.ServiceAccount)
	case owner == nil || owner.Kind != "Sandbox" || string(owner.UID) != ident.SandboxUID:
		return refuse(identity.CodeWrongOwner, "the pod is not controlled by the session's Sandbox")
	case pod.Spec.HostNetwork:
		return refuse(identity.CodeHostNetwork, "the pod uses the host's network, so its address is not its own")
	}
	return nil
}

func (a *Authority) checkToken(ctx context.Context, ident *store.Identity, token string) error {
	review, err := a.Reviews.Create(ctx, &authv1.TokenReview{
		Spec: authv1.TokenReviewSpec{Token: token, Audiences: []string{identity.Audience}},
	}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("review the token: %w", err)
	}
	// An authenticator that knows nothing of audiences accepts a token and names none.
	if !review.Status.Authenticated || !slices.Contains(review.Status.Audiences, identity.Audience) {
		zerolog.Ctx(ctx).Info().Str("epoch", ident.ID).Str("cause", review.Status.Error).Msg("the API server did not accept a token")
		return refuse(identity.CodeBadToken, "the API server does not accept the token for the audience %s", identity.Audience)
	}
	user := review.Status.User
	if user.Username != "system:serviceaccount:"+ident.Namespace+":"+a.ServiceAccount ||
		!slices.Equal(user.Extra[podNameKey], []string{ident.Pod}) || !slices.Equal(user.Extra[podUIDKey], []string{ident.PodUID}) {
		return refuse(identity.CodeWrongToken, "the token was not issued to the epoch's pod")
	}
	return nil
}
