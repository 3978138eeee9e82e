// Package identity tests workload identity and the egress proxy from end to end. Every server
// that a sandbox calls is a stand-in that the test starts.
//
// With the build tag "cluster", the broker and the stand-ins run in the network of the test
// cluster's node, so the tests are skipped on any other cluster. Without it, only keys are tested.
package identity
