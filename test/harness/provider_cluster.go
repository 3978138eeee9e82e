//go:build cluster

package harness

import (
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
)

// OnKubernetes says whether sandboxes are pods.
const OnKubernetes = true

// AlsoOnPods runs tests of local sandboxes again, as subtests. make test-cluster runs only the
// tests that the tag adds, so this is for those where a pod could make a difference.
func AlsoOnPods(t *testing.T, tests ...func(*testing.T)) {
	t.Parallel()
	for _, test := range tests {
		function := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
		t.Run(strings.TrimPrefix(filepath.Ext(function), ".Test"), test)
	}
}
