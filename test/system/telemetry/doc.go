// Package telemetry tests what real services show an operator: probes, metrics, traces, logs and
// Temporal's search. With the tag interop, Prometheus checks the alert rules and the dashboard.
package telemetry
