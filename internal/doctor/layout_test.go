package doctor

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"
	"sigs.k8s.io/yaml"
)

func TestSlipsInAPatchOnTheDefaultTemplate(t *testing.T) {
	for want, slip := range map[string]func(*sandboxapi.PodTemplate){
		"it suits":      func(*sandboxapi.PodTemplate) {},
		"starts before": func(pod *sandboxapi.PodTemplate) { slices.Reverse(pod.Spec.Containers) },
		"limits that seem meant for sandbox": func(pod *sandboxapi.PodTemplate) {
			pod.Spec.Containers[0].Resources.Limits[corev1.ResourceMemory] = resource.MustParse("1Gi")
		},
		"install-runner has mounts": func(pod *sandboxapi.PodTemplate) {
			pod.Spec.Containers[0].VolumeMounts = append(pod.Spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "data"})
		},
		"no name for the user 1001": func(pod *sandboxapi.PodTemplate) { *pod.Spec.SecurityContext.RunAsUser = 1001 },
		"no name for the user 1000": func(pod *sandboxapi.PodTemplate) { pod.ObjectMeta.Annotations = nil },
	} {
		var template claimapi.SandboxTemplate
		require.NoError(t, yaml.Unmarshal([]byte(read(t, "deploy/kustomize/base/sandboxes/template.yaml")), &template))
		slip(&template.Spec.PodTemplate)
		assert.Contains(t, layout(template.Spec.PodTemplate).Message, want)
	}
}
