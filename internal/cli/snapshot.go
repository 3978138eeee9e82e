package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/store/budget"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

const aboutSnapshotRefs = "SNAPSHOT is an id, SESSION/NAME, or a name that only one session uses."

func (a *app) snapshotCommand() *cobra.Command {
	snapshot := &cobra.Command{
		Use:   "snapshot",
		Short: "Take, list, describe, delete and extract snapshots of workspaces",
		Long: `Take, list, describe and delete snapshots. A snapshot is a workspace at one instant, with its
session's env and profile name. It is kept until it is deleted or its --ttl ends, even if the
session is closed. 'lullwake rollback' and 'lullwake open --from' use one.

` + aboutSnapshotRefs,
		// Without these, cobra would take a mistyped command for a request for help.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	for _, cmd := range []*cobra.Command{a.snapshotCreateCommand(), a.snapshotListCommand(), a.snapshotShowCommand(), a.snapshotRemoveCommand(), a.snapshotExtractCommand()} {
		a.outputFlag(cmd)
		snapshot.AddCommand(cmd)
	}
	return snapshot
}

func (a *app) snapshotCreateCommand() *cobra.Command {
	var request events.SnapshotCreate
	cmd := &cobra.Command{
		Use:               "create SESSION",
		Short:             "Take a snapshot once the session's work is done, and print its id",
		Example:           `  lullwake snapshot create demo --name before-upgrade --ttl 7d`,
		Args:              takes(1, 1),
		ValidArgsFunction: a.completeSession,
		RunE: a.withSession(func(ctx context.Context, s session, _ []string) error {
			return a.transfer(ctx, s, &request, func(taken events.Result) string { return printable(taken.Snapshot) })
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&request.Name, "name", "", "`name` that none of the session's other snapshots has")
	flags.VarP(pairsFlag(&request.Labels), "label", "l", "set a label; may be repeated")
	flags.Var(durationFlag(&request.TTL), "ttl", "delete it after this long (default never)")
	return cmd
}

// withSnapshots makes a command that asks about the tenant's snapshots.
func (a *app) withSnapshots(cmd *cobra.Command, run func(ctx context.Context, snapshots client.Snapshots, args []string) error) *cobra.Command {
	timeout := timeoutFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := a.connect(a.tenantName())
		if err != nil {
			return err
		}
		defer c.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout*time.Duration(max(1, len(args))))
		defer cancel()
		return run(ctx, c.Snapshots(), args)
	}
	return cmd
}

func (a *app) snapshotListCommand() *cobra.Command {
	var filter client.SnapshotFilter
	cmd := &cobra.Command{
		Use: "ls [SESSION]", Aliases: []string{"list"}, Short: "List snapshots, oldest first, waking no session",
		Args: takes(0, 1), ValidArgsFunction: a.completeSession,
	}
	cmd.Flags().VarP(pairsFlag(&filter.Labels), "label", "l", "list only snapshots with this label; may be repeated")
	a.withSnapshots(cmd, func(ctx context.Context, snapshots client.Snapshots, args []string) error {
		filter.Session = strings.Join(args, "")
		all := []events.Snapshot{}
		for s, err := range snapshots.List(ctx, filter) {
			if err != nil {
				return err
			}
			all = append(all, s)
		}
		return a.showSnapshots(all)
	})
	return a.orFromStore(cmd, func(ctx context.Context, store snapshotStore, args []string) error {
		return store.list(ctx, api.SnapshotListRequest{Session: strings.Join(args, ""), Labels: filter.Labels})
	})
}

func (a *app) showSnapshots(all []events.Snapshot) error {
	slices.SortStableFunc(all, func(a, b events.Snapshot) int { return a.CreatedAt.Compare(b.CreatedAt) })
	rows := []string{"ID\tSESSION\tNAME\tAGE\tEXPIRES\tSIZE\tFILES\tLABELS"}
	for _, s := range all {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%s\t%d\t%s", printable(s.ID), printable(s.Session), cmp.Or(printable(s.Name), "-"),
			age(s.CreatedAt), cmp.Or(expiryText(s), "-"), budget.FormatSize(s.Size), s.Files, labelList(s.Labels)))
	}
	return a.show(all, table(3, rows))
}

func expiryText(s events.Snapshot) string {
	if s.ExpiresAt.IsZero() {
		return ""
	}
	if time.Now().After(s.ExpiresAt) {
		return "expired"
	}
	return "in " + roughly(time.Until(s.ExpiresAt))
}

func (a *app) snapshotShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show SNAPSHOT", Short: "Describe a snapshot", Args: takes(1, 1), ValidArgsFunction: a.completeSnapshot}
	a.withSnapshots(cmd, func(ctx context.Context, snapshots client.Snapshots, args []string) error {
		s, err := snapshots.Get(ctx, args[0])
		if err != nil {
			return err
		}
		return a.showSnapshot(s)
	})
	return a.orFromStore(cmd, func(ctx context.Context, store snapshotStore, args []string) error {
		found, err := store.find(ctx, args[0])
		if err != nil {
			return err
		}
		return a.showSnapshot(found.Snapshot)
	})
}

func (a *app) showSnapshot(s events.Snapshot) error {
	return a.show(s, fields(
		"Snapshot:\t"+printable(s.ID),
		"Name:\t"+printable(s.Name),
		"Session:\t"+printable(s.Session),
		"Profile:\t"+printable(s.Profile),
		"Created:\t"+s.CreatedAt.Local().Format(time.RFC3339),
		"Expires:\t"+expiryText(s),
		"Files:\t"+fmt.Sprint(s.Files),
		"Size:\t"+budget.FormatSize(s.Size),
		"Added:\t"+budget.FormatSize(s.Added),
		"Labels:\t"+labelList(s.Labels),
	))
}

func (a *app) snapshotRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rm SNAPSHOT...", Aliases: []string{"delete"}, Short: "Delete snapshots, which harms no other and no session",
		Args: takes(1, -1), ValidArgsFunction: a.completeSnapshot,
	}
	return a.withSnapshots(cmd, func(ctx context.Context, snapshots client.Snapshots, args []string) (failures error) {
		for _, ref := range args {
			s, err := snapshots.Delete(ctx, ref)
			if err == nil {
				err = a.show(s, printable(s.ID)+" is deleted")
			}
			failures = errors.Join(failures, err)
		}
		return failures
	})
}

// completeSnapshot offers each by its name if it has one.
func (a *app) completeSnapshot(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return a.snapshotRefs(cmd.Context(), "", prefix), cobra.ShellCompDirectiveNoFileComp
}

// snapshotRefs returns what it can find quickly, of one session or of all.
func (a *app) snapshotRefs(ctx context.Context, session, prefix string) (refs []string) {
	c, err := a.connect(a.tenantName())
	if err != nil {
		return nil
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	for s, err := range c.Snapshots().List(ctx, client.SnapshotFilter{Session: session}) {
		if err != nil || len(refs) == maxCompletions {
			break
		}
		name := s.Name
		if session == "" {
			name = unlessEmpty(s.Session+"/%s", name)
		}
		for _, ref := range []string{name, s.ID} {
			if ref != "" && strings.HasPrefix(ref, prefix) {
				refs = append(refs, cobra.CompletionWithDesc(ref, printable(s.Session)+", "+age(s.CreatedAt)+" ago"))
				break
			}
		}
	}
	return refs
}
