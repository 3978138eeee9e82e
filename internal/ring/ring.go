// Package ring is how the services address a session's workflow: its id, its type, and the
// messages that it takes.
package ring

import (
	"context"
	"errors"
	"fmt"
	"strings"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	sdk "go.temporal.io/sdk/temporal"

	"github.com/lullwake/lullwake/internal/session/lifecycle"
	"github.com/lullwake/lullwake/internal/session/signals"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Names in Temporal. They are in stored histories, so they never change.
const (
	DefaultTaskQueue = "lullwake"
	// WorkflowType takes a lifecycle.State.
	WorkflowType = "Session"
	// DoorbellSignal carries a signals.Doorbell.
	DoorbellSignal = "doorbell"
	// ObservedSignal carries a signals.Observed.
	ObservedSignal = "observed"
	// ServingSignal carries a signals.Serving.
	ServingSignal = "serving"
	// StatusQuery answers with the lifecycle.State.
	StatusQuery = "status"
	// TenantAttribute and StateAttribute are search attributes of the type Keyword.
	TenantAttribute = "LullwakeTenant"
	StateAttribute  = "LullwakeState"

	idPrefix = "lullwake/"
)

// Attributes returns the search attributes that the namespace must have. All are keywords.
func Attributes() []string { return []string{TenantAttribute, StateAttribute} }

// WorkflowID is the id of the session's workflow.
func WorkflowID(address events.Address) string {
	return idPrefix + address.String()
}

// AddressOf undoes [WorkflowID]. ok is false for the id of any other workflow.
func AddressOf(workflowID string) (address events.Address, ok bool) {
	rest, ok := strings.CutPrefix(workflowID, idPrefix)
	address.Tenant, address.Session, _ = strings.Cut(rest, "/")
	return address, ok && address.Validate() == nil
}

// Ring tells the session's workflow of new events, and starts it if it is not running.
func Ring(ctx context.Context, temporal client.Client, taskQueue string, address events.Address, bell signals.Doorbell) error {
	return ring(ctx, temporal, taskQueue, address, bell, enumspb.WORKFLOW_ID_CONFLICT_POLICY_UNSPECIFIED)
}

// Replace terminates the session's workflow and starts a successor, in one step.
func Replace(ctx context.Context, temporal client.Client, taskQueue string, address events.Address) error {
	return ring(ctx, temporal, taskQueue, address, signals.Doorbell{Control: true}, enumspb.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING)
}

func ring(ctx context.Context, temporal client.Client, taskQueue string, address events.Address, bell signals.Doorbell, ifRunning enumspb.WorkflowIdConflictPolicy) error {
	id := WorkflowID(address)
	options := client.StartWorkflowOptions{
		WorkflowIDConflictPolicy: ifRunning,

		ID: id, TaskQueue: taskQueue, StaticSummary: fmt.Sprintf("Session `%s` of tenant `%s`", address.Session, address.Tenant),
		TypedSearchAttributes: sdk.NewSearchAttributes(sdk.NewSearchAttributeKeyKeyword(TenantAttribute).ValueSet(address.Tenant)),
	}
	_, err := temporal.SignalWithStartWorkflow(ctx, id, DoorbellSignal, bell, options, WorkflowType, lifecycle.New(address))
	return err
}

// Rouse has the session's workflow look at its record and logs, and starts it if it is not running.
func Rouse(ctx context.Context, temporal client.Client, taskQueue string, address events.Address) error {
	// Unlike the input's, a control doorbell says nothing of where unread events lie.
	return Ring(ctx, temporal, taskQueue, address, signals.Doorbell{Control: true})
}

// Evict has the session suspend if it dozes, and no event has come for it.
func Evict(ctx context.Context, temporal client.Client, taskQueue string, address events.Address, why signals.Why) error {
	return Ring(ctx, temporal, taskQueue, address, signals.Doorbell{Control: true, Evict: &why})
}

// Serving tells the session's workflow that its Triage has gone on as Serve.
func Serving(ctx context.Context, temporal client.Client, address events.Address, news signals.Serving) error {
	return temporal.SignalWorkflow(ctx, WorkflowID(address), "", ServingSignal, news)
}

// Observe tells a running workflow of its sandbox's status. It never starts one, since a late
// report would bring back a closed session's.
func Observe(ctx context.Context, temporal client.Client, status sandbox.Status) error {
	id := WorkflowID(events.Address{Tenant: status.Ref.Tenant, Session: status.Ref.Session})
	err := temporal.SignalWorkflow(ctx, id, "", ObservedSignal, signals.Observed(status))
	if _, gone := errors.AsType[*serviceerror.NotFound](err); gone {
		return nil
	}
	return err
}
