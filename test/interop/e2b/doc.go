// Package e2b runs E2B's own packages, and frameworks that are built on them, against the gateway.
// The build tag interop runs them on local sandboxes, and make test-e2b on pods.
package e2b
