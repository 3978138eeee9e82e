package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/store"
)

// Snapshots has a worker try the store, since it is the workers' keys and network that count.
func (e Exam) Snapshots(ctx context.Context, conn *nats.Conn, tenants *catalog.Catalog, report Report) {
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	trial, err := store.AskForTrial(ctx, conn, e.Timeout/2)
	report.on("snapshots", "", e.judgeTrial(trial, err, sleepingAsSnapshots(tenants)))
}

func (e Exam) judgeTrial(trial store.Trial, err error, wanting []string) Finding {
	switch {
	case err != nil:
		return warn("not checked, since no worker answered: "+err.Error(), e.revive("worker"))
	case trial.Failure != "":
		return fail("a worker cannot use its store: "+trial.Failure,
			"Check the worker's --snapshot-url, that its keys may put, get, list and delete, and that NetworkPolicy lets it out.")
	case trial.Bucket != "":
		return pass("a worker wrote, read, listed and deleted an object in %s", trial.Bucket)
	case len(wanting) > 0:
		return fail(fmt.Sprintf("there is no store, so sessions keep their volumes in spite of sleep: snapshot in %s", strings.Join(wanting, ", ")),
			"Give the workers --snapshot-url.")
	}
	return pass("off, since the worker has no --snapshot-url")
}

func sleepingAsSnapshots(tenants *catalog.Catalog) (names []string) {
	if tenants == nil {
		return nil
	}
	for _, tenant := range tenants.Tenants() {
		for _, profile := range tenants.Profiles(tenant) {
			if profile.SleepsAsSnapshot {
				names = append(names, profile.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
