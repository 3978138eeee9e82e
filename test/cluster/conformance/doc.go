// Package conformance tests the Kubernetes provider on the cluster that $KUBECONFIG names, which
// must have the default pool. The tests need the build tag "cluster".
package conformance
