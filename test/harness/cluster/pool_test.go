package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	sandboxv1 "sigs.k8s.io/agent-sandbox/api/v1beta1"
	extensionsv1 "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"
)

func TestCheckPool(t *testing.T) {
	pool := &extensionsv1.SandboxWarmPool{ObjectMeta: metav1.ObjectMeta{UID: "pool"}}
	pool.Spec.Replicas = new(int32(1))
	template := &extensionsv1.SandboxTemplate{}
	template.Spec.PodTemplate.Spec.InitContainers = []corev1.Container{{Image: "runner:new"}}

	check := func(change func(*sandboxv1.Sandbox)) error {
		var member sandboxv1.Sandbox
		member.Name = "member"
		member.OwnerReferences = []metav1.OwnerReference{{UID: pool.UID, Controller: new(true)}}
		member.Spec.PodTemplate = *template.Spec.PodTemplate.DeepCopy()
		member.Status.Conditions = []metav1.Condition{{Type: "Ready", Status: metav1.ConditionTrue}}
		change(&member)
		return checkPool(pool, template, []sandboxv1.Sandbox{member})
	}

	assert.NoError(t, check(func(*sandboxv1.Sandbox) {}))
	for want, change := range map[string]func(*sandboxv1.Sandbox){
		"member comes from an earlier template": func(s *sandboxv1.Sandbox) { s.Spec.PodTemplate.Spec.InitContainers[0].Image = "runner:old" },
		"member has no status":                  func(s *sandboxv1.Sandbox) { s.Status.Conditions = nil },
		"it has 0 of 1 members":                 func(s *sandboxv1.Sandbox) { s.OwnerReferences[0].UID = "claim" },
		"member is not ready: no such image": func(s *sandboxv1.Sandbox) {
			s.Status.Conditions[0].Status, s.Status.Conditions[0].Message = metav1.ConditionFalse, "no such image"
		},
	} {
		assert.EqualError(t, check(change), want)
	}
}
