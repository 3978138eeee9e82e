package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/sdk/client"

	"github.com/lullwake/lullwake/internal/service"
)

// pollerLife is twice a long poll. Temporal itself lists a dead worker for five minutes.
const pollerLife = 2 * time.Minute

// Temporal checks the namespace, its search attributes, and that workers poll the task queue.
func (e Exam) Temporal(ctx context.Context, settings *service.Temporal, taskQueue string, report Report) {
	const unreachable = "Check that Temporal is up, and that the --temporal-* flags are those of the services."
	dialing, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	temporal, err := settings.Dial(dialing)
	if err != nil {
		report.on("connection", "", fail(fmt.Sprintf("cannot use Temporal at %s: %v", settings.Address, err), unreachable))
		return
	}
	defer temporal.Close()
	report.on("connection", "", pass("Temporal at %s", settings.Address))

	setup := pass("it exists, with the search attributes")
	err = settings.CheckSetup(ctx, temporal)
	if missing, ok := errors.AsType[*service.Missing](err); ok {
		setup = fail(missing.Error(), missing.Command)
	} else if err != nil {
		setup = fail("cannot read it: "+err.Error(), unreachable)
	}
	// The workers wait for the setup, so that without it there is no point in looking for them.
	if report.on("namespace", settings.Namespace, setup) {
		report.on("pollers", taskQueue, e.pollers(ctx, temporal, taskQueue))
	}
}

func (e Exam) pollers(ctx context.Context, temporal client.Client, taskQueue string) Finding {
	var workers int
	var err error
	// A worker that has just started may not have polled yet.
	e.settles(ctx, func() bool {
		workers, err = workersOn(ctx, temporal, taskQueue, e.Timeout)
		return workers > 0 || err != nil
	})
	switch {
	case err != nil:
		return fail("cannot read the task queue: "+err.Error(), "Check Temporal's matching service, and that these credentials may read the namespace.")
	case workers == 0:
		return fail("no worker polls this task queue for both workflow and activity tasks",
			"Check that --task-queue and --temporal-namespace are the worker's. "+e.revive("worker"))
	}
	return pass("%s polled in the last %.0f minutes", count(workers, "worker has", "workers have"), pollerLife.Minutes())
}

func workersOn(ctx context.Context, temporal client.Client, taskQueue string, timeout time.Duration) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	workflows, err := temporal.DescribeTaskQueue(ctx, taskQueue, enumspb.TASK_QUEUE_TYPE_WORKFLOW)
	if err != nil {
		return 0, err
	}
	activities, err := temporal.DescribeTaskQueue(ctx, taskQueue, enumspb.TASK_QUEUE_TYPE_ACTIVITY)
	return min(recent(workflows.GetPollers()), recent(activities.GetPollers())), err
}

func recent(pollers []*taskqueuepb.PollerInfo) (n int) {
	for _, poller := range pollers {
		if time.Since(poller.GetLastAccessTime().AsTime()) < pollerLife {
			n++
		}
	}
	return n
}
