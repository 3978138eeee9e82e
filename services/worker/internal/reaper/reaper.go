// Package reaper finds what no running workflow will see to: sessions whose workflow is gone,
// sandboxes that their session is done with, and stored data that is past keeping.
//
// It acts only on what it has read. A read that failed is reported and decides nothing, and a
// missing record is no evidence against a sandbox. It never writes a record, so any number of
// passes may run beside each other and beside the sessions' own tasks.
package reaper

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/internal/vault"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Workflows is what the reaper needs of Temporal.
type Workflows interface {
	// Listed returns the sessions whose workflow was running a while ago.
	Listed(ctx context.Context) (map[events.Address]bool, error)
	// Running reads from the source, and adds nothing to the workflow's history.
	Running(ctx context.Context, address events.Address) (bool, error)
	Rouse(ctx context.Context, address events.Address) error
	// Observe reports as a watcher does. The workflow then reads the sandbox for itself.
	Observe(ctx context.Context, status sandbox.Status) error
}

// Config is what a pass works on, and how.
type Config struct {
	Store *store.Store
	// Vault is nil if there is no store for snapshots.
	Vault     *vault.Vault
	Provider  sandbox.Provider
	Workflows Workflows
	// Namespaces are searched for sandboxes, as is each that a record names.
	Namespaces []string
	Report     func(Finding)
	Options
}

// Options shape a pass.
type Options struct {
	// DryRun reports without changing anything.
	DryRun bool
	// DeleteUnaccounted also deletes this installation's sandboxes that no record accounts for.
	DeleteUnaccounted bool
	// Now is the time against which ages are measured. No flag sets it: a later time forgets ids early.
	Now time.Time
}

// Action is what the reaper does about a finding.
type Action string

// The actions.
const (
	// Rouse starts a successor for a session that needs a workflow and has none.
	Rouse Action = "rouse"
	// Notify tells a sleeper that its sandbox is gone. The session checks for itself, and closes.
	Notify Action = "notify"
	// Delete is for a sandbox whose session is closed, or has gone on to a later one, a stray spare, and a snapshot.
	Delete Action = "delete"
	// Leave only reports a sandbox that no record accounts for, as after a restore of NATS.
	Leave Action = "leave"
	// Trim removes settled input.
	Trim Action = "trim"
	// DeadLetter is for input on a subject that names no session.
	DeadLetter Action = "dead-letter"
	// Forget removes ids and records that are past keeping.
	Forget Action = "forget"
	// Expire gives a tenant's object store the retention of the output.
	Expire Action = "expire"
	// Keep only reports damage to snapshots.
	Keep = Action(vault.Keep)
	// Skip is for what could not be read or changed. The next pass tries again.
	Skip Action = "skip"
)

// Finding is one thing that a pass did, or in a dry run would do.
type Finding struct {
	Action Action
	What   string
	Why    string
}

// Summary counts the sessions that a pass looked at, and its findings.
type Summary struct {
	Sessions int            `json:"sessions"`
	Findings map[Action]int `json:"findings,omitempty"`
}

// pass holds names only, and one record at a time. It makes one request at a time.
type pass struct {
	Config
	summary  Summary
	sessions map[events.Address]traces
	// listed is what Workflows.Listed gave.
	listed map[events.Address]bool
	// searched says of each namespace that has been tried whether it could be read.
	searched map[string]bool
	// retired are those that no tenant has any more, and that the cluster no longer lets us read.
	retired map[string]bool
	// sandboxes are those found, less those that a record has shown to be in use.
	sandboxes map[events.Address][]sandbox.Ref
	// spares are those found that have no session.
	spares []sandbox.Ref
}

// traces say where else than in the records a session was seen when the pass began.
type traces struct{ messages, ticket bool }

// Run makes one pass. It returns an error if it was cut short or had to skip something.
func Run(ctx context.Context, config Config) (Summary, error) {
	p := &pass{
		Config: config, summary: Summary{Findings: map[Action]int{}},
		sessions: map[events.Address]traces{}, searched: map[string]bool{}, retired: map[string]bool{},
		sandboxes: map[events.Address][]sandbox.Ref{},
	}
	p.survey(ctx)
	for _, address := range inOrder(p.sessions) {
		if ctx.Err() == nil {
			p.summary.Sessions++
			p.check(ctx, "session "+address.String(), p.tend(ctx, address))
		}
	}
	for _, address := range inOrder(p.sandboxes) {
		for _, ref := range p.sandboxes[address] {
			if ctx.Err() == nil {
				p.check(ctx, describe(ref), p.judge(ctx, address, ref))
			}
		}
	}
	p.check(ctx, "the spares", p.clearSpares(ctx))
	p.check(ctx, "the object stores", p.expireObjects(ctx))
	p.check(ctx, "the ledger's old results", p.shortenResults(ctx))
	p.collectSnapshots(ctx)

	if skipped := p.summary.Findings[Skip]; skipped > 0 && ctx.Err() == nil {
		return p.summary, fmt.Errorf("the pass is incomplete: %d skipped", skipped)
	}
	return p.summary, ctx.Err()
}

// survey finds the sessions and sandboxes to look at. What it misses waits for the next pass.
func (p *pass) survey(ctx context.Context) {
	recorded, err := p.Store.Recorded(ctx)
	p.check(ctx, "the list of records", err)
	for _, address := range recorded {
		p.sessions[address] = traces{}
	}
	ticketed, err := p.Store.Ticketed(ctx)
	p.check(ctx, "the list of quota tickets", err)
	for _, address := range ticketed {
		p.sessions[address] = traces{ticket: true}
	}
	p.check(ctx, "the list of input subjects", p.surveyLog(ctx, false))
	p.check(ctx, "the list of control subjects", p.surveyLog(ctx, true))
	p.listed, err = p.Workflows.Listed(ctx)
	p.check(ctx, "the list of workflows", err)
	for _, namespace := range p.Namespaces {
		p.search(ctx, namespace)
	}
}

func (p *pass) surveyLog(ctx context.Context, control bool) error {
	log, err := p.Store.Log(ctx, control)
	if err != nil {
		return err
	}
	subjects, err := log.Subjects(ctx)
	for _, subject := range subjects {
		if address, err := events.ParseSubject(subject); err == nil {
			p.sessions[address] = traces{messages: true, ticket: p.sessions[address].ticket}
			continue
		}
		finding := Finding{DeadLetter, fmt.Sprintf("the messages on %.200q", subject), "the subject names no session"}
		p.check(ctx, finding.What, p.do(finding, func() error { return log.DeadLetterAll(ctx, subject) }))
	}
	return err
}

func (p *pass) expireObjects(ctx context.Context) error {
	tenants, err := p.Store.OutdatedObjects(ctx)
	for _, tenant := range tenants {
		finding := Finding{Expire, "the objects of tenant " + tenant, "their retention is not that of output"}
		p.check(ctx, finding.What, p.do(finding, func() error { return p.Store.EnsureObjects(ctx, tenant) }))
	}
	return err
}

// do makes a change and reports it. Every change goes through here, so a dry run makes none.
func (p *pass) do(finding Finding, change func() error) error {
	if !p.DryRun {
		if err := change(); err != nil {
			return fmt.Errorf("%s: %w", finding.Action, err)
		}
	}
	p.report(finding)
	return nil
}

// check reports a failure, and lets the pass go on.
func (p *pass) check(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil {
		p.report(Finding{Skip, what, err.Error()})
	}
}

func (p *pass) report(finding Finding) {
	p.summary.Findings[finding.Action]++
	p.Report(finding)
}

func inOrder[V any](sessions map[events.Address]V) []events.Address {
	return slices.SortedFunc(maps.Keys(sessions), func(a, b events.Address) int {
		return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Session, b.Session))
	})
}
