package mcp

import (
	"context"
	"fmt"
	"slices"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

const maxSnapshots = 50

type snapshotInfo struct {
	Snapshot  string `json:"snapshot" jsonschema:"Its id"`
	Name      string `json:"name,omitempty"`
	CreatedAt string `json:"created_at,omitempty"`
	ExpiresAt string `json:"expires_at,omitempty"`
	Files     int64  `json:"files"`
	Size      int64  `json:"size" jsonschema:"The bytes of all its files"`
}

func describeSnapshot(s events.Snapshot) snapshotInfo {
	info := snapshotInfo{Snapshot: s.ID, Name: s.Name, CreatedAt: timestamp(s.CreatedAt), Files: s.Files, Size: s.Size}
	if !s.ExpiresAt.IsZero() {
		info.ExpiresAt = timestamp(s.ExpiresAt)
	}
	return info
}

var snapshotTool = sdk.Tool{
	Name:  "snapshot",
	Title: "Take a snapshot",
	Description: `Save the workspace's files as they are now, so that rollback can return to them. Take one before a risky change. ` +
		`It stores only what has changed, and processes go on. It outlives the session, unless you give a ttl or delete it.`,
	Annotations: &sdk.ToolAnnotations{DestructiveHint: new(false), OpenWorldHint: new(false)},
}

type snapshotInput struct {
	target
	Name string `json:"name,omitempty" jsonschema:"A name that none of the session's other snapshots has: A-Z a-z 0-9 _ - ."`
	TTL  string `json:"ttl,omitempty" jsonschema:"Delete it after this long, such as 8h or 14d"`
}

func takeSnapshot(ctx context.Context, c *call, in snapshotInput) (snapshotInfo, error) {
	request := &events.SnapshotCreate{Name: in.Name}
	if err := setTimer(&request.TTL, "ttl", in.TTL); err != nil {
		return snapshotInfo{}, err
	}
	taken, err := c.do(ctx, request)
	if err != nil {
		return snapshotInfo{}, err
	}
	return snapshotInfo{Snapshot: taken.Snapshot, Name: in.Name, Files: *taken.Files, Size: *taken.Size}, nil
}

var rollbackTool = sdk.Tool{
	Name:  "rollback",
	Title: "Roll back to a snapshot",
	Description: `Make the workspace exactly what it was in a snapshot, whole or not at all. Every change to it since is lost, and all processes end. ` +
		`Files outside the workspace are not touched.`,
	Annotations: destructiveOnce,
}

type snapshotTarget struct {
	target
	Snapshot string `json:"snapshot" jsonschema:"The snapshot's id or name"`
}

type rollbackResult struct {
	Snapshot string `json:"snapshot" jsonschema:"The id of the snapshot that the workspace now is"`
}

func rollback(ctx context.Context, c *call, in snapshotTarget) (rollbackResult, error) {
	restored, err := c.do(ctx, &events.SnapshotRestore{Snapshot: in.Snapshot})
	return rollbackResult{restored.Snapshot}, err
}

var snapshotListTool = sdk.Tool{
	Name:        "snapshot_list",
	Title:       "List snapshots",
	Description: `List the session's newest 50 snapshots, newest first. It does not wake the sandbox.`,
	Annotations: readOnly,
}

type snapshotListResult struct {
	Snapshots []snapshotInfo `json:"snapshots"`
	Note      string         `json:"note,omitempty"`
}

func snapshotList(ctx context.Context, c *call, _ target) (snapshotListResult, error) {
	r, address := snapshotListResult{Snapshots: []snapshotInfo{}}, c.session.Address()
	if err := address.Validate(); err != nil {
		return r, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var all []events.Snapshot
	for s, err := range c.session.Snapshots().List(ctx, client.SnapshotFilter{Session: address.Session}) {
		if err != nil {
			return r, err
		}
		all = append(all, s)
	}
	slices.SortFunc(all, func(a, b events.Snapshot) int { return b.CreatedAt.Compare(a.CreatedAt) })
	for _, s := range all[:min(len(all), maxSnapshots)] {
		r.Snapshots = append(r.Snapshots, describeSnapshot(s))
	}
	if len(all) > maxSnapshots {
		r.Note = fmt.Sprintf("%d older ones are left out.", len(all)-maxSnapshots)
	}
	return r, nil
}

var snapshotDeleteTool = sdk.Tool{
	Name:        "snapshot_delete",
	Title:       "Delete a snapshot",
	Description: `Delete one of the session's snapshots for good. The workspace and other snapshots are not touched.`,
	Annotations: destructiveOnce,
}

func snapshotDelete(ctx context.Context, c *call, in snapshotTarget) (snapshotInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// Called twice with a name, it must not go on to another session's.
	deleted, err := c.session.Confined().Snapshots().Delete(ctx, in.Snapshot)
	return describeSnapshot(deleted), err
}
