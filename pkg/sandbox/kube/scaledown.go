package kube

import claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

// stayPut asks the Cluster Autoscaler and Karpenter not to move a pod, which would end its work.
// It goes on claims, not on templates, so that a pool's members pin no node.
var stayPut = map[string]string{
	"cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
	"karpenter.sh/do-not-disrupt":                    "true",
}

// holdNode leaves the last word to the template: agent-sandbox refuses a claim that contradicts it.
func holdNode(claim *claimapi.SandboxClaim, templates map[string]string) {
	for key, value := range stayPut {
		if _, decided := templates[key]; !decided {
			claim.Spec.AdditionalPodMetadata.Annotations[key] = value
		}
	}
}
