//go:build cluster

package harness

// OnKubernetes says whether sandboxes are pods.
const OnKubernetes = true
