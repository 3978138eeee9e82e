package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	enumspb "go.temporal.io/api/enums/v1"
)

// leftovers waits for the things whose names have one of the prefixes to go, and returns a
// violation for each that stays. What cannot be looked for counts as left.
func (r *run) leftovers(ctx context.Context, kind string, prefixes ...string) (violations []Violation) {
	r.patiently(ctx, func() bool {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		r.reapIfCalm(ctx)
		poolErr := r.namespace.emptyPool(ctx)
		objects, objectsErr := r.namespace.objects(ctx)
		stored, storedErr := r.leftInNATS(ctx)
		workflows, workflowsErr := r.runningWorkflows(ctx)
		sleeps, sleepsErr := r.sleepsLeft(ctx)
		violations = nil
		for _, name := range slices.Concat(objects, stored, workflows, sleeps) {
			if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
				violations = append(violations, Violation{kind, name, "is still there"})
			}
		}
		if err := errors.Join(poolErr, objectsErr, storedErr, workflowsErr, sleepsErr); err != nil {
			violations = append(violations, Violation{kind, "something", "may be left: " + err.Error()})
		}
		return len(violations) == 0 || !pause(ctx, time.Second)
	})
	return violations
}

// retireSpares requires that the faults have left exactly the profile's spares, and that those go
// once it asks for none.
func (r *run) retireSpares(ctx context.Context) (violations []Violation) {
	for _, wanted := range []int{spares, 0} {
		var claims []string
		err := r.writeProfiles(r.Config, wanted)
		if err != nil || !r.patiently(ctx, func() bool {
			claims, err = r.namespace.spareClaims(ctx)
			return err == nil && len(claims) == wanted
		}) {
			violations = append(violations, Violation{spareLeaked, "the profile", fmt.Sprintf("asks for %d spares, and there are %q (error: %v)", wanted, claims, err)})
		}
	}
	return violations
}

// leftInNATS names quota slots, events that were never trimmed, and consumers other than ingest's.
func (r *run) leftInNATS(ctx context.Context) (names []string, err error) {
	for _, name := range []string{inStream, controlStream, quotaStream, outStream, deadStream, recordStream, ledgerStream} {
		stream, err := r.js.Stream(ctx, name)
		if err != nil {
			return nil, err
		}
		isLog := name == inStream || name == controlStream
		consumers := stream.ConsumerNames(ctx)
		for consumer := range consumers.Name() {
			if !isLog || consumer != "ingest" {
				names = append(names, fmt.Sprintf("consumer %s of %s", consumer, name))
			}
		}
		if err := consumers.Err(); err != nil {
			return nil, err
		}
		if !isLog && name != quotaStream {
			continue
		}
		info, err := stream.Info(ctx, jetstream.WithSubjectFilter(">"))
		if err != nil {
			return nil, err
		}
		// The workers' settings and their namespace's id are the installation's, and stay.
		delete(info.State.Subjects, "$KV.LULLWAKE_QUOTA.installation")
		delete(info.State.Subjects, "$KV.LULLWAKE_QUOTA.temporal")
		for subject := range info.State.Subjects {
			names = append(names, fmt.Sprintf("%s in %s", subject, name))
		}
	}
	return names, nil
}

// runningWorkflows asks about each session, since Temporal's list can lag.
func (r *run) runningWorkflows(ctx context.Context) (names []string, err error) {
	for _, s := range r.history.sessions {
		if len(s.events) == 0 {
			continue
		}
		described, err := r.workflows.DescribeWorkflow(ctx, workflowID(s), "")
		if err != nil {
			return nil, err
		}
		if described.Status == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING {
			names = append(names, "workflow "+workflowID(s))
		}
	}
	return names, nil
}
