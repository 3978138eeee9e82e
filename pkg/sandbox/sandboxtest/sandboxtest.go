// Package sandboxtest is the conformance suite of [sandbox.Provider]. It runs real commands
// through the real runner.
package sandboxtest

import (
	"testing"

	"github.com/lullwake/lullwake/internal/testkit/providertest"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Target is a new, empty installation to test.
type Target struct {
	// Provider gets the calls, and Watcher the Watch. They share only what two processes would.
	Provider, Watcher sandbox.Provider
	// Namespace, Pool and Container are passed to the provider. The pool's template must take variables.
	Namespace, Pool, Container string
	// KillPod ends a ready sandbox's pod behind the provider's back, and returns once it is dead.
	KillPod func(t *testing.T, ready sandbox.Status)
}

// Run tests a provider. Its cases run in parallel, each on a target of its own.
func Run(t *testing.T, newTarget func(*testing.T) Target) {
	providertest.Run(t, func(t *testing.T) providertest.Target { return providertest.Target(newTarget(t)) })
}
