package e2b

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	// baseTemplate is the tenant's default profile, unless it has one of this name.
	baseTemplate = "base"
	// defaultTag is the one that a name has unless it is given another.
	defaultTag = ":default"
)

type template struct {
	name    string
	profile catalog.Profile
	// snapshot is empty for a profile alone.
	snapshot string
}

func untagged(name string) string { return strings.TrimSuffix(name, defaultTag) }

func (c *Call) template(name string) (template, error) {
	name = untagged(name)
	profile, unknown := c.Catalog.Resolve(c.Tenant(), name)
	if unknown != nil && name == baseTemplate {
		profile, unknown = c.Catalog.Resolve(c.Tenant(), "")
	}
	if unknown == nil {
		return template{name: name, profile: profile}, nil
	}
	snapshots, err := c.snapshotsCalled(name)
	if err != nil {
		return template{}, err
	}
	if len(snapshots) == 0 {
		return template{}, notFound("the template %.130q was not found: no snapshot has that name, and no profile: %v", name, unknown)
	}
	latest := snapshots[len(snapshots)-1]
	if profile, err = c.Catalog.Resolve(c.Tenant(), latest.Profile); err != nil {
		return template{}, problem.BadRequest("the snapshot has an %v", err)
	}
	return template{name, profile, latest.ID}, nil
}

// snapshotsCalled returns all that have a name, oldest first, or else the one that Lullwake knows by it.
func (c *Call) snapshotsCalled(name string) (snapshots []events.Snapshot, _ error) {
	ctx, cancel := context.WithTimeout(c.R.Context(), listTimeout)
	defer cancel()
	if !events.IsSnapshotID(name) && events.IsLabel(events.TemplateLabel, name) {
		for snapshot, err := range c.Snapshots().List(ctx, client.SnapshotFilter{Labels: map[string]string{events.TemplateLabel: name}}) {
			if err != nil {
				return nil, err
			}
			snapshots = append(snapshots, snapshot)
		}
	}
	slices.SortStableFunc(snapshots, func(a, b events.Snapshot) int { return a.CreatedAt.Compare(b.CreatedAt) })
	if len(snapshots) > 0 || events.CheckSnapshotRef(name) != nil {
		return snapshots, nil
	}
	switch snapshot, err := c.Snapshots().Get(ctx, name); {
	case errors.Is(err, client.ErrNoSnapshot):
		return nil, nil
	case errors.Is(err, client.ErrAmbiguous):
		return nil, problem.BadRequest("%v", err)
	default:
		return []events.Snapshot{snapshot}, err
	}
}

func (c *Call) findAlias() error {
	found, err := c.template(c.R.PathValue("template"))
	if err != nil {
		return err
	}
	return c.Reply(http.StatusOK, struct {
		TemplateID string `json:"templateID"`
		Public     bool   `json:"public"`
	}{TemplateID: cmp.Or(found.snapshot, found.name)})
}

type snapshotInfo struct {
	SnapshotID string   `json:"snapshotID"`
	Names      []string `json:"names"`
}

// infoOf knows a snapshot that has a name by that, so that its id too leads to whichever has it last.
func infoOf(id, name string) snapshotInfo {
	if name == "" {
		return snapshotInfo{id, []string{}}
	}
	if !strings.Contains(name, ":") {
		name += defaultTag
	}
	return snapshotInfo{name, []string{name}}
}

func (c *Call) createSnapshot() error {
	var request struct {
		Name   string `json:"name"`
		Memory bool   `json:"memory"`
	}
	if err := c.read(&request); err != nil {
		return err
	}
	if request.Memory {
		return unsupported("processes in a snapshot are not supported: a snapshot has the workspace's files, and a pause keeps processes")
	}
	name, create := untagged(request.Name), &events.SnapshotCreate{}
	if name != "" {
		if _, err := c.Catalog.Resolve(c.Tenant(), name); err == nil || name == baseTemplate || events.IsSnapshotID(name) {
			return problem.BadRequest("the name %q stands for a profile or a snapshot's id; choose another", name)
		}
		create.Labels = map[string]string{events.TemplateLabel: name}
	}
	session, _, err := c.sandbox()
	if err != nil {
		return err
	}
	result, err := c.do(session, create)
	if err != nil {
		return err
	}
	if name != "" {
		if err := c.deleteBefore(result.Snapshot, name); err != nil {
			return err
		}
	}
	return c.Reply(http.StatusCreated, infoOf(result.Snapshot, name))
}

// deleteBefore deletes the snapshots whose name one has taken over.
func (c *Call) deleteBefore(id, name string) error {
	snapshots, err := c.snapshotsCalled(name)
	if err != nil {
		return err
	}
	return c.deleteAll(snapshots[:max(0, slices.IndexFunc(snapshots, func(s events.Snapshot) bool { return s.ID == id }))])
}

func (c *Call) listSnapshots() error {
	size, err := c.pageSize()
	if err != nil {
		return err
	}
	filter, wanted := client.SnapshotFilter{Session: c.Query.Get("sandboxID"), After: c.Query.Get("nextToken")}, untagged(c.Query.Get("name"))
	if filter.After != "" && !events.IsSnapshotID(filter.After) {
		return problem.BadRequest("nextToken must be that of the page before")
	}
	if err := (events.Address{Tenant: c.Tenant(), Session: filter.Session}).Validate(); err != nil && filter.Session != "" {
		return problem.BadRequest("%v", err)
	}
	ctx, cancel := context.WithTimeout(c.R.Context(), listTimeout)
	defer cancel()
	return replyPage(c, c.Snapshots().List(ctx, filter), size, func(s events.Snapshot) string { return s.ID }, func(s events.Snapshot) (snapshotInfo, bool) {
		info := infoOf(s.ID, s.Labels[events.TemplateLabel])
		if s.Name != "" {
			info.Names = append(info.Names, s.Name)
		}
		return info, slices.Contains([]string{"", s.ID, s.Name, s.Labels[events.TemplateLabel]}, wanted)
	})
}

func (c *Call) deleteSnapshot() error {
	name := untagged(c.R.PathValue("template"))
	if _, err := c.Catalog.Resolve(c.Tenant(), name); err == nil || name == baseTemplate {
		return unsupported("the template %q is a profile, which only the profile file can remove", name)
	}
	snapshots, err := c.snapshotsCalled(name)
	if err != nil {
		return err
	}
	if len(snapshots) == 0 {
		return notFound("the snapshot %.130q was not found", name)
	}
	if err := c.deleteAll(snapshots); err != nil {
		return err
	}
	return c.done()
}

func (c *Call) deleteAll(snapshots []events.Snapshot) error {
	ctx, cancel := context.WithTimeout(c.R.Context(), listTimeout)
	defer cancel()
	for _, snapshot := range snapshots {
		if _, err := c.Snapshots().Delete(ctx, snapshot.ID); err != nil && !errors.Is(err, client.ErrNoSnapshot) {
			return err
		}
	}
	return nil
}
