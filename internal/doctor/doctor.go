// Package doctor examines an installation, and says how to fix what it finds. It changes nothing.
package doctor

import (
	"context"
	"fmt"
	"time"
)

// Status is the verdict of a check.
type Status string

// The verdicts. What could not be read is a failure, never a pass.
const (
	OK Status = "ok"
	// Warn is for what works now, but loses data, time or money sooner or later.
	Warn Status = "warn"
	Fail Status = "fail"
)

// A Finding is the outcome of one check. Its text may quote the servers, so it is not safe for a terminal.
type Finding struct {
	// Check is the kind of check, such as "stream", and Subject what it looked at.
	Check   string `json:"check"`
	Subject string `json:"subject,omitempty"`
	Status  Status `json:"status"`
	Message string `json:"message"`
	// Fix is set unless the status is OK.
	Fix string `json:"fix,omitempty"`
}

// Report takes each finding as it is made.
type Report func(Finding)

// on reports the verdict of a check, and returns false if that is a failure.
func (r Report) on(check, subject string, verdict Finding) bool {
	verdict.Check, verdict.Subject = check, subject
	r(verdict)
	return verdict.Status != Fail
}

func pass(format string, args ...any) Finding {
	return Finding{Status: OK, Message: fmt.Sprintf(format, args...)}
}

func warn(message, fix string) Finding { return Finding{Status: Warn, Message: message, Fix: fix} }
func fail(message, fix string) Finding { return Finding{Status: Fail, Message: message, Fix: fix} }

// Exam holds what all checks share.
type Exam struct {
	// Timeout bounds each request, and each wait for something that may be under way.
	Timeout time.Duration
	// Namespace is where the services are deployed. It is empty if they run outside Kubernetes.
	Namespace string
	// ControllerNamespace is where agent-sandbox's Deployment is, if it has one.
	ControllerNamespace string
	// DevLog is the log of the lullwake dev that runs the services, if one does.
	DevLog string
	// NATSMonitors are the URLs of the NATS servers' monitoring ports.
	NATSMonitors []string
}

// settles reports whether done comes true within the timeout.
func (e Exam) settles(ctx context.Context, done func() bool) bool {
	const interval = 200 * time.Millisecond
	for deadline := time.Now().Add(e.Timeout); !done(); time.Sleep(interval) {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// revive is the fix for a service that is not doing its job.
func (e Exam) revive(service string) string {
	switch {
	case e.DevLog != "":
		return fmt.Sprintf("Restart lullwake dev. %s says what its %s is waiting for.", e.DevLog, service)
	case e.Namespace != "":
		return fmt.Sprintf("Its log says what it is waiting for:\nkubectl -n %s logs deployment/lullwake-%s", e.Namespace, service)
	}
	return fmt.Sprintf("Start lullwake-%s. If it runs, its log says what it is waiting for.", service)
}

// restart is the fix for what a service puts right as it starts.
func (e Exam) restart(service string) string {
	switch {
	case e.DevLog != "":
		return "Restart lullwake dev, which sets this up."
	case e.Namespace != "":
		return fmt.Sprintf("Restart the service that sets this up:\nkubectl -n %s rollout restart deployment/lullwake-%s", e.Namespace, service)
	}
	return fmt.Sprintf("Start or restart lullwake-%s, which sets this up.", service)
}
