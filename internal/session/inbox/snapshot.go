package inbox

import "github.com/lullwake/lullwake/pkg/events"

func (in *Inbox) judgeSnapshot(c *candidate) *events.Refusal {
	if _, creates := c.Request.(*events.SnapshotCreate); creates || events.SnapshotOf(c.Request) != "" {
		return refuse(events.ReasonUnsupported, "this installation has no store for snapshots: give the worker --snapshot-url")
	}
	return nil
}
