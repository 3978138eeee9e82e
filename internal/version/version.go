// Package version says which release a program is.
package version

import "runtime/debug"

// stamp is set by the linker in a release's archives and images.
var stamp string

// String returns the release, or the version that go install fetched, or "(devel)".
func String() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
