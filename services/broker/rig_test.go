package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	fakeauth "k8s.io/client-go/kubernetes/typed/authentication/v1/fake"
	fakecore "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/identity"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/testkit/natstest"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/broker/internal/attest"
	"github.com/lullwake/lullwake/services/broker/internal/pods"
)

const (
	patience       = time.Minute
	tick           = 5 * time.Millisecond
	serviceAccount = "lullwake-sandbox"
	profiles       = "profiles: {default: {egress: {}}, attested: {identity: true, egress: {}}}"
)

var (
	podIP, otherIP = netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.0.0.2")
	keys           = identity.Keys{"a secret"}
)

// rig is a real NATS server and a fake cluster.
type rig struct {
	t         *testing.T
	server    *server.Server
	conn      *nats.Conn
	store     *store.Store
	profiles  string
	catalog   *catalog.Catalog
	cluster   cluster
	pods      *pods.Pods
	authority *attest.Authority

	// reviews maps a token to what the API server says of it.
	reviews sync.Map
	// onReview runs inside a TokenReview, where the cluster can be changed through objects alone.
	onReview func()
	objects  k8stesting.ObjectTracker
}

type cluster struct{ *fakecore.FakeCoreV1 }

func (cluster) IsWatchListSemanticsUnSupported() bool { return true }

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{t: t, profiles: filepath.Join(t.TempDir(), "profiles.yaml"), onReview: func() {}}
	r.server = natstest.Start(t, "")
	r.conn = natstest.Connect(t, r.server, nats.MaxReconnects(-1))
	var err error
	r.store, err = store.Setup(t.Context(), r.conn, store.DefaultSettings())
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(r.profiles, []byte(profiles), 0o600))
	r.catalog, err = catalog.Load(r.profiles, catalog.DefaultProfile())
	require.NoError(t, err)

	api := &k8stesting.Fake{}
	r.objects = k8stesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder())
	api.AddReactor("*", "pods", k8stesting.ObjectReaction(r.objects))
	api.AddWatchReactor("pods", func(action k8stesting.Action) (bool, watch.Interface, error) {
		w, err := r.objects.Watch(action.GetResource(), action.GetNamespace(), action.(k8stesting.WatchActionImpl).ListOptions)
		return true, w, err
	})
	api.AddReactor("create", "tokenreviews", func(action k8stesting.Action) (bool, runtime.Object, error) {
		r.onReview()
		review := action.(k8stesting.CreateAction).GetObject().(*authv1.TokenReview)
		assert.Equal(t, []string{identity.Audience}, review.Spec.Audiences)
		if status, ok := r.reviews.Load(review.Spec.Token); ok {
			review.Status = *status.(*authv1.TokenReviewStatus)
		}
		return true, review, nil
	})
	r.cluster = cluster{&fakecore.FakeCoreV1{Fake: api}}
	r.pods = pods.New(r.cluster, r.store)
	r.authority = &attest.Authority{
		Store: r.store, Pods: r.pods, Reviews: (&fakeauth.FakeAuthenticationV1{Fake: api}).TokenReviews(),
		ServiceAccount: serviceAccount, Lease: DefaultLease,
	}
	return r
}

// background runs until the test ends.
func (r *rig) background(run func(context.Context) error) {
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(r.t, run(r.t.Context())) })
	r.t.Cleanup(running.Wait)
}

func (r *rig) follow() {
	r.background(func(ctx context.Context) error { return r.pods.Follow(ctx, r.catalog, "") })
}

func (r *rig) stopNATS() {
	r.server.Shutdown()
	require.Eventually(r.t, func() bool { return !r.conn.IsConnected() }, patience, tick)
}

// calls lists what the API server has been asked since the last call.
func (r *rig) calls() (calls []string) {
	for _, action := range r.cluster.Actions() {
		calls = append(calls, action.GetVerb()+" "+action.GetResource().Resource)
	}
	r.cluster.ClearActions()
	return calls
}

// sandbox is a session's pod, and what its sidecar would send.
type sandbox struct {
	*rig
	ip      netip.Addr
	pod     *corev1.Pod
	review  *authv1.TokenReviewStatus
	request identity.Attestation
	renewal identity.Renewal
}

var podResource = corev1.SchemeGroupVersion.WithResource("pods")

// pending makes a pod, and an identity for it as the worker would.
func (r *rig) pending(session string, ip netip.Addr) *sandbox {
	return r.pendingIn(catalog.DefaultNamespace, session, ip)
}

func (r *rig) pendingIn(namespace, session string, ip netip.Addr) *sandbox {
	s := &sandbox{rig: r, ip: ip, request: identity.Attestation{
		Address: events.Address{Tenant: catalog.DefaultName, Session: session}, Token: rand.Text(),
	}}
	s.pod = &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: "pod-" + session, UID: types.UID(rand.Text()),
			OwnerReferences: []metav1.OwnerReference{{Kind: "Sandbox", UID: types.UID("box-" + session), Controller: new(true)}},
		},
		Spec:   corev1.PodSpec{ServiceAccountName: serviceAccount},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, PodIPs: []corev1.PodIP{{IP: ip.String()}}},
	}
	require.NoError(r.t, r.objects.Add(s.pod))
	s.review = &authv1.TokenReviewStatus{Authenticated: true, Audiences: []string{identity.Audience}, User: authv1.UserInfo{
		Username: "system:serviceaccount:" + namespace + ":" + serviceAccount,
		Extra: map[string]authv1.ExtraValue{
			"authentication.kubernetes.io/pod-name": {s.pod.Name}, "authentication.kubernetes.io/pod-uid": {string(s.pod.UID)},
		},
	}}
	r.reviews.Store(s.request.Token, s.review)
	s.newIdentity()
	return s
}

func (r *rig) live(session string, ip netip.Addr) *sandbox {
	s := r.pending(session, ip)
	require.NoError(r.t, s.attest())
	return s
}

func (s *sandbox) newIdentity() {
	var hash string
	s.request.Identity = rand.Text()
	s.request.Bootstrap, hash = identity.NewSecret()
	s.changeIdentity(func(e *store.Identity) {
		e.Replace(store.Identity{
			ID: s.request.Identity, Profile: "attested", Namespace: s.pod.Namespace, Pod: s.pod.Name,
			PodUID: string(s.pod.UID), SandboxUID: "box-" + s.request.Session,
			Bootstrap: hash, BootstrapExpires: time.Now().Add(time.Hour),
		})
	})
}

func (s *sandbox) attest() error {
	lease, err := s.authority.Attest(s.t.Context(), s.ip, s.request)
	if err == nil {
		s.renewal = identity.Renewal{Address: s.request.Address, Identity: s.request.Identity, Capability: lease.Capability}
	}
	return err
}

func (s *sandbox) renew() error {
	_, err := s.authority.Renew(s.t.Context(), s.ip, s.renewal)
	return err
}

func (s *sandbox) identity() *store.Identity {
	ident, err := s.store.Identity(s.t.Context(), events.Address{Tenant: catalog.DefaultName, Session: s.pod.Name[len("pod-"):]})
	assert.NoError(s.t, err)
	return ident
}

func (s *sandbox) changeIdentity(change func(*store.Identity)) {
	ident := s.identity()
	change(ident)
	require.NoError(s.t, s.store.SaveIdentity(s.t.Context(), s.request.Address, ident))
}

func (s *sandbox) revoke() {
	require.NoError(s.t, s.store.RevokeIdentity(s.t.Context(), s.request.Address, s.identity()))
}

func (s *sandbox) changePod(change func(*corev1.Pod)) {
	change(s.pod)
	require.NoError(s.t, s.objects.Update(podResource, s.pod, s.pod.Namespace))
}

func (s *sandbox) deletePod() {
	require.NoError(s.t, s.objects.Delete(podResource, s.pod.Namespace, s.pod.Name))
}

func (s *sandbox) awaitShown() {
	ident := s.identity()
	require.Eventually(s.t, func() bool { return s.pods.Shows(ident) }, patience, tick)
}

func onPod(change func(*corev1.Pod)) func(*sandbox) { return func(s *sandbox) { s.changePod(change) } }

// deaths are the ways in which a pod stops being good for its address.
var deaths = map[string]func(*sandbox){
	"deleted":     (*sandbox).deletePod,
	"terminating": onPod(func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Now()) }),
	"failed":      onPod(func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }),
	"succeeded":   onPod(func(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded }),
	"replaced":    onPod(func(p *corev1.Pod) { p.UID = "another" }),
	"moved":       onPod(func(p *corev1.Pod) { p.Status.PodIPs = []corev1.PodIP{{IP: "10.9.9.9"}} }),
}

// nextIP gives each case of a table an address of its own.
func nextIP(ip *netip.Addr) netip.Addr {
	*ip = ip.Next()
	return *ip
}

func codeOf(err error) string {
	if refusal, ok := errors.AsType[*identity.Refusal](err); ok {
		return refusal.Code
	}
	return fmt.Sprint("no refusal, but ", err)
}
