package doctor

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func TestWhichPoliciesLetAWorkerIn(t *testing.T) {
	worker := party{namespace: map[string]string{"name": "services"}, pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "services", Labels: map[string]string{"app": "worker"}}, Status: corev1.PodStatus{PodIP: "192.0.2.7"},
	}}
	for spec, want := range map[string]bool{
		`ingress: []`:   false,
		`ingress: [{}]`: true,
		`egress: [{}]`:  false,
		`podSelector: {matchLabels: {app: other}}`:                                                 true,
		`ingress: [{ports: [{port: 61422}]}]`:                                                      true,
		`ingress: [{ports: [{port: 8080}, {port: http}]}]`:                                         false,
		`ingress: [{ports: [{port: 61422, protocol: UDP}]}]`:                                       false,
		`ingress: [{ports: [{port: 61000, endPort: 62000}]}]`:                                      true,
		`ingress: [{from: [{podSelector: {}}]}]`:                                                   false,
		`ingress: [{from: [{namespaceSelector: {}, podSelector: {matchLabels: {app: worker}}}]}]`:  true,
		`ingress: [{from: [{namespaceSelector: {}, podSelector: {matchLabels: {app: gateway}}}]}]`: false,
		`ingress: [{from: [{namespaceSelector: {matchLabels: {name: elsewhere}}}]}]`:               false,
		`ingress: [{from: [{ipBlock: {cidr: 192.0.2.0/24}}]}]`:                                     true,
		`ingress: [{from: [{ipBlock: {cidr: 192.0.2.0/24, except: [192.0.2.0/28]}}]}]`:             false,
	} {
		policy := networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "sandboxes"}}
		require.NoError(t, yaml.Unmarshal([]byte("policyTypes: [Ingress, Egress]\n"+spec), &policy.Spec))
		runner := party{pod: &corev1.Pod{}, policies: []networkingv1.NetworkPolicy{policy}}
		assert.Equal(t, want, runner.allows(networkingv1.PolicyTypeIngress, worker, 61422), spec)
	}
}

func TestAWorkersFlagWinsOverItsVariable(t *testing.T) {
	goesDirect := func(variable string, args ...string) bool {
		return deployed{env: map[string]string{"LULLWAKE_RUNNER_LINK": variable}, pod: corev1.PodSpec{Containers: []corev1.Container{{Args: args}}}}.goesDirect()
	}
	assert.False(t, goesDirect(""))
	assert.True(t, goesDirect("direct", "--log-level=debug"))
	assert.False(t, goesDirect("direct", "--runner-link=exec"))
	assert.True(t, goesDirect("", "--runner-link", "direct", "--log-level=debug"))
}
