// Package link tests the direct way to runners, with a worker in the network of the test cluster's
// node. Its tests have the build tag cluster.
package link
