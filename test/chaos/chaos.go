// Package chaos runs Lullwake under a storm of faults, and checks its promises from outside.
//
// Except to read snapshots, the checker shares no code with the product. It knows what the stream acknowledged, what came
// out on the output subjects, and what the commands wrote in their workspaces, which it reads
// from the node's disk. docs/guarantees.md describes a run.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// Config describes a run.
type Config struct {
	// Seed fixes what each session sends and the order of the faults, but not their timing.
	Seed uint64
	// Commands and Faults are the least of each: the run goes on until it has had both.
	Commands, Faults int
	// Kinds are the faults to choose from, if not all.
	Kinds []string
	// Of the Sessions, Active are given work at a time.
	Sessions, Active int
	// Patience is how long anything may take before it counts as never having happened.
	Patience time.Duration
	// Sabotages name promises to break in the programs that are built for this run.
	Sabotages []string
	// Root is the top folder of the checkout.
	Root string
	// Dir is emptied, and takes the programs, their data and logs, and the evidence.
	Dir string
}

func (c Config) validate() error {
	switch {
	case c.Commands < 1 || c.Faults < 0:
		return fmt.Errorf("a run cannot have %d commands and %d faults", c.Commands, c.Faults)
	case slices.ContainsFunc(c.Kinds, func(name string) bool { return !slices.Contains(FaultKinds(), name) }):
		return fmt.Errorf("the faults %q are not all among %s", c.Kinds, strings.Join(FaultKinds(), ", "))
	case c.Active < 1 || c.Active > c.Sessions:
		return fmt.Errorf("the active sessions must be from 1 to all %d, not %d", c.Sessions, c.Active)
	case slices.ContainsFunc(c.Sabotages, func(name string) bool { return !slices.Contains(Sabotages(), name) }):
		return fmt.Errorf("the sabotages %q are not all among %s", c.Sabotages, strings.Join(Sabotages(), ", "))
	case c.Patience <= 0:
		return fmt.Errorf("the patience must be above zero, not %s", c.Patience)
	}
	return nil
}

const (
	pollInterval = 100 * time.Millisecond
	// callTimeout bounds a call to a server that may just have been killed.
	callTimeout = 2 * time.Second
	// leastSabotaged is how many commands leave something to leak.
	leastSabotaged = 50
)

// run is a Lullwake under test, and all that has been seen of it.
type run struct {
	Config
	*system
	history    *history
	workspaces *workspaces
	reapedAt   time.Time
}

// Run makes one run on the test cluster, which must be up, from inside its node: see
// [cluster.EnterNode]. A broken promise is in the report; an error means that the run itself
// could not be made. If a fault is what failed, there is also a report of the run so far.
func Run(ctx context.Context, config Config) (_ *Report, err error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	r := &run{Config: config, system: &system{}, history: newHistory(config.Sessions)}
	defer func() { err = errors.Join(err, r.system.stop()) }()
	if err := r.system.start(ctx, config); err != nil {
		return nil, err
	}
	r.workspaces = newWorkspaces(r.namespace.node.Path(volumesDir), r.namespace.name, r.history)
	defer r.workspaces.close()

	ctx, fail := context.WithCancelCause(ctx)
	var observers sync.WaitGroup
	defer observers.Wait()
	defer fail(nil)
	observers.Go(func() { fail(r.followOutput(ctx)) })
	observers.Go(func() { fail(r.workspaces.follow(ctx)) })
	observers.Go(func() { r.followPods(ctx) })
	observers.Go(func() { r.followStore(ctx) })
	observers.Go(func() { r.logProgress(ctx) })

	began := time.Now()
	failure := r.storm(ctx)
	var aftermath []Violation
	if failure == nil && (len(r.Sabotages) == 0 || len(r.uncaught()) > 0) {
		aftermath = r.windDown(ctx)
	}
	if err := errors.Join(context.Cause(ctx), r.workspaces.read()); err != nil {
		return nil, err
	}
	report := r.history.report(config, time.Since(began), append(aftermath, r.crashes()...))
	if failure != nil {
		report.Details.Shortfalls = append(report.Details.Shortfalls, "the run was cut short by "+failure.Error())
	}
	return report, errors.Join(failure, r.history.writeTimeline(filepath.Join(r.Dir, "timeline.txt")))
}

// storm sends work and injects faults until there has been enough of both, or a session is stuck.
func (r *run) storm(running context.Context) error {
	group, ctx := errgroup.WithContext(running)
	enough, finish := context.WithCancel(ctx)
	defer finish()
	// What was sent before a fault failed still gets its time to be answered.
	sending, abandon := context.WithCancel(running)
	defer abandon()
	turns := make(chan struct{}, r.Active)
	for i, s := range r.history.sessions {
		group.Go(func() error {
			if !newProducer(r, s, uint64(i)).produce(sending, enough, turns) {
				finish()
			}
			return nil
		})
	}
	group.Go(func() error {
		defer finish()
		if err := r.injectFaults(ctx, enough); err != nil {
			return err
		}
		until(enough, func() bool { r.reapIfCalm(ctx); return r.history.commandCount() >= r.Commands || r.caughtAllAtWork() })
		if len(r.Sabotages) > 0 && len(r.uncaught()) == 0 {
			abandon()
		}
		return nil
	})
	return group.Wait()
}

// uncaught returns the kinds of violation that the sabotages have yet to show in the history.
func (r *run) uncaught() (kinds []string) {
	var found []Violation
	r.history.locked(func() { found = r.history.check() })
	for _, name := range r.Sabotages {
		if kind := sabotages[name].shows; !slices.ContainsFunc(found, func(v Violation) bool { return v.Kind == kind }) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// caughtAllAtWork reports whether a sabotaged run has only leaks left to find, for which it needs no more work.
func (r *run) caughtAllAtWork() bool {
	return len(r.Sabotages) > 0 && r.history.commandCount() >= leastSabotaged &&
		!slices.ContainsFunc(r.uncaught(), func(kind string) bool { return kind != leaked && kind != spareLeaked })
}

// windDown lets every session fall asleep, closes them all, and looks for what is left.
func (r *run) windDown(ctx context.Context) (violations []Violation) {
	log.Print("waiting for every session to fall asleep")
	r.patiently(ctx, func() bool {
		violations = r.history.awake()
		return len(violations) == 0
	})
	violations = append(violations, r.retireSpares(ctx)...)
	if len(violations) == 0 {
		violations = r.leftovers(ctx, stayedAwake, "pod ", "consumer ")
	}

	violations = append(violations, r.checkStore(ctx)...)

	log.Print("closing every session")
	var closing sync.WaitGroup
	for i, s := range r.history.sessions {
		closing.Go(func() { newProducer(r, s, uint64(i)).closeForGood(ctx) })
	}
	closing.Wait()
	log.Print("looking for leftovers")
	return append(violations, r.leftovers(ctx, leaked, "")...)
}

func (r *run) logProgress(ctx context.Context) {
	for pause(ctx, 30*time.Second) {
		log.Printf("%d of %d commands", r.history.commandCount(), r.Commands)
	}
}

// patiently reports whether a condition came to hold within the run's patience.
func (r *run) patiently(ctx context.Context, holds func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	return until(ctx, holds)
}

// until reports whether a condition came to hold before ctx ended.
func until(ctx context.Context, holds func() bool) bool {
	for !holds() {
		if !pause(ctx, pollInterval) {
			return false
		}
	}
	return true
}

// retry returns the last error of try if ctx ends before it has succeeded.
func retry(ctx context.Context, try func(context.Context) error) (err error) {
	until(ctx, func() bool {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		err = try(ctx)
		return err == nil
	})
	return err
}

// pause reports whether the whole time passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func emptyDir(dir string) error {
	return errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o755))
}
