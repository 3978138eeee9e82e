package kube

import (
	"errors"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

func TestAnUpgradeThatTheClusterPreventsStopsNoWake(t *testing.T) {
	ref := sandbox.Ref{Tenant: "t", Session: "s", Incarnation: 1, Namespace: "n"}
	installing := func(image string) (blueprint sandboxapi.SandboxBlueprint) {
		blueprint.PodTemplate.Spec.InitContainers = []corev1.Container{{Image: image, Command: []string{"lullwake-runner", "install"}}}
		return blueprint
	}
	claim := claimapi.SandboxClaim{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, UID: "claim", Annotations: installation("test").mark(ref)}}
	claim.Status.SandboxStatus.Name = "box"
	box := sandboxapi.Sandbox{
		ObjectMeta: metav1.ObjectMeta{
			Name: "box", Namespace: ref.Namespace, Annotations: map[string]string{sandboxapi.SandboxTemplateRefAnnotation: "template"},
			OwnerReferences: []metav1.OwnerReference{{UID: claim.UID, Controller: new(true)}},
		},
		Spec: sandboxapi.SandboxSpec{SandboxBlueprint: installing("old"), OperatingMode: sandboxapi.SandboxOperatingModeSuspended},
	}
	template := answer(http.StatusOK, claimapi.SandboxTemplate{Spec: claimapi.SandboxTemplateSpec{SandboxBlueprint: installing("newer")}})
	withSecret := installing("old")
	withSecret.PodTemplate.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "registry"}}
	secretAdded := answer(http.StatusOK, claimapi.SandboxTemplate{Spec: claimapi.SandboxTemplateSpec{SandboxBlueprint: withSecret}})
	unchanged, forbidden := answer(http.StatusOK, box), fail(apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")))

	for name, test := range map[string]struct {
		template, upgrade http.HandlerFunc
		patched           string
	}{
		"only a pull secret is new":   {template: secretAdded, patched: "registry"},
		"the template cannot be read": {template: forbidden},
		"the image is refused":        {template: template, upgrade: forbidden},
		"the image is changed back":   {template: template, upgrade: unchanged},
	} {
		t.Run(name, func(t *testing.T) {
			patches := make(chan string, 10)
			p := providerFor(t, func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				if r.Method == http.MethodPatch && !r.URL.Query().Has("dryRun") {
					patches <- string(body)
				}
				switch resource := path.Base(path.Dir(r.URL.Path)); {
				case resource == "sandboxclaims":
					answer(http.StatusOK, claim)(w, r)
				case resource == "sandboxtemplates":
					test.template(w, r)
				case strings.Contains(string(body), "newer"):
					test.upgrade(w, r)
				default:
					unchanged(w, r)
				}
			})
			can, _ := p.CanUpgrade(t.Context(), ref)
			require.False(t, can, "a worker would suspend it again and again")
			require.Empty(t, patches)
			_, err := p.Resume(t.Context(), ref, 1)
			require.NoError(t, err)
			require.NotEmpty(t, patches)
			patch := <-patches
			require.Contains(t, patch, "Running")
			require.Contains(t, patch, test.patched)
		})
	}
}
