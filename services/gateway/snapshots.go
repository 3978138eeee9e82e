package gateway

import (
	"errors"
	"net/http"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// snapshots are those that the call's grant reaches.
func (c *call) snapshots() client.Snapshots {
	if c.grant.Session == "" {
		return c.client.Snapshots()
	}
	return c.client.Session(c.grant.Session).Confined().Snapshots()
}

func (g *gateway) listSnapshots(c *call) error {
	common, err := c.filter()
	if err != nil {
		return err
	}
	filter := client.SnapshotFilter{Session: c.query.Get("session"), Labels: common.Labels, After: common.After, PageSize: common.PageSize}
	if err := (events.Address{Tenant: c.grant.Tenant, Session: filter.Session}).Validate(); err != nil && c.query.Has("session") {
		return problem.BadRequest("%v", err)
	}
	page := api.SnapshotPage{Snapshots: []events.Snapshot{}}
	for snapshot, err := range c.snapshots().List(c.within(listTimeout), filter) {
		if err != nil {
			return err
		}
		if page.Snapshots = append(page.Snapshots, snapshot); len(page.Snapshots) == filter.PageSize {
			page.Next = snapshot.ID
			break
		}
	}
	return c.reply(http.StatusOK, page)
}

// serveSnapshot describes or deletes one.
func (g *gateway) serveSnapshot(c *call) error {
	ref, do := c.r.PathValue("snapshot"), c.snapshots().Get
	if err := events.CheckSnapshotRef(ref); err != nil {
		return problem.BadRequest("%v", err)
	}
	if c.r.Method == http.MethodDelete {
		do = c.snapshots().Delete
	}
	switch snapshot, err := do(c.within(backendTimeout), ref); {
	case errors.Is(err, client.ErrNoSnapshot):
		return problem.New(http.StatusNotFound, events.ReasonNotFound, "%v", err)
	case errors.Is(err, client.ErrAmbiguous):
		return problem.New(http.StatusConflict, events.ReasonConflict, "%v", err)
	case err != nil:
		return err
	default:
		return c.reply(http.StatusOK, snapshot)
	}
}
