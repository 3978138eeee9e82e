// Package prod runs the settings of the prod overlay against a three-node NATS and a Temporal on
// PostgreSQL, with sandboxes in the test cluster. Its tests have the build tag cluster.
package prod
