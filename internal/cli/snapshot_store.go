package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/bucket"
	"github.com/lullwake/lullwake/internal/snapshot"
	"github.com/lullwake/lullwake/internal/snapshot/volume"
	"github.com/lullwake/lullwake/internal/store/budget"
	"github.com/lullwake/lullwake/internal/vault"
	"github.com/lullwake/lullwake/pkg/events"
)

// sleeperName stands where a sleeper's workspace has no name. No snapshot can be called so.
const sleeperName = "(asleep)"

// snapshotStore reads snapshots with no server.
type snapshotStore struct {
	*app
	bucket bucket.Bucket
}

// orFromStore has a command run in another way if it is given --snapshot-url.
func (a *app) orFromStore(cmd *cobra.Command, run func(context.Context, snapshotStore, []string) error) *cobra.Command {
	url, fromServer := cmd.Flags().String("snapshot-url", "", "read the store at this `URL`, and ask no server: "+bucket.Help), cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !cmd.Flags().Changed("snapshot-url") {
			return fromServer(cmd, args)
		}
		if err := (events.Address{Tenant: a.tenantName(), Session: "any"}).Validate(); err != nil {
			return err
		}
		b, err := bucket.Open(*url)
		if err != nil {
			return fmt.Errorf("--snapshot-url: %w", err)
		}
		return run(cmd.Context(), snapshotStore{a, b}, args)
	}
	return cmd
}

func (s snapshotStore) list(ctx context.Context, filter api.SnapshotListRequest) error {
	shelf, err := vault.Browse(ctx, s.bucket, s.tenantName(), "")
	if err != nil {
		return err
	}
	if len(shelf.Found) == 0 && shelf.Unread == nil {
		s.notef("%s", vault.WhyEmpty(ctx, s.bucket, s.tenantName()))
	}
	all := []events.Snapshot{}
	for _, found := range shelf.Found {
		if found.Sleep {
			found.Name = sleeperName
		}
		if filter.Matches(found.Snapshot) {
			all = append(all, found.Snapshot)
		}
	}
	return errors.Join(s.showSnapshots(all), shelf.Unread)
}

func (s snapshotStore) find(ctx context.Context, ref string) (vault.Found, error) {
	if err := events.CheckSnapshotRef(ref); err != nil {
		return vault.Found{}, err
	}
	shelf, err := vault.Browse(ctx, s.bucket, s.tenantName(), ref)
	if err != nil {
		return vault.Found{}, err
	}
	found, err := shelf.Find(ref)
	if err != nil {
		return found, fmt.Errorf("tenant %s in %s: %w", s.tenantName(), s.bucket, err)
	}
	return found, nil
}

func (a *app) snapshotExtractCommand() *cobra.Command {
	return a.orFromStore(&cobra.Command{
		Use:   "extract SNAPSHOT FOLDER --snapshot-url URL",
		Short: "Copy a snapshot's files from its store into a new folder, with no server",
		Long: `Copy a snapshot's files from its store into a folder that is absent or empty, and that stays so if
this fails. It needs no server. 'lullwake snapshot ls --snapshot-url URL' also lists the workspaces
of sessions that sleep as snapshots.

` + aboutSnapshotRefs,
		Example: `  lullwake snapshot extract demo/before ./before --snapshot-url s3://backups/lullwake`,
		Args:    takes(2, 2),
		RunE: func(*cobra.Command, []string) error {
			return errors.New("extract reads the store itself: give --snapshot-url, as the worker has it ('lullwake doctor' shows it)")
		},
	}, func(ctx context.Context, store snapshotStore, args []string) error {
		return store.extract(ctx, args[0], args[1])
	})
}

func (s snapshotStore) extract(ctx context.Context, ref, dir string) error {
	// An interrupt must leave it the time to take back what it has written.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	found, err := s.find(ctx, ref)
	if err != nil {
		return err
	}
	source, err := found.Open(ctx)
	if err != nil {
		return err
	}
	var done atomic.Int64
	hide := s.showTransfer(ctx, func(context.Context) *events.Transfer {
		return &events.Transfer{Restoring: true, Bytes: done.Load(), Total: found.Size}
	})
	err = volume.Extract(ctx, source, found.Root, dir, func(p snapshot.Progress) { done.Store(p.Size) })
	if hide(); err != nil {
		return err
	}
	return s.show(found.Snapshot, fmt.Sprintf("%s is in %s: %d files, %s", printable(found.ID), printable(dir), found.Files, budget.FormatSize(found.Size)))
}
