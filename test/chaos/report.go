package chaos

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// What a run must reach, besides having no violation.
const (
	minOKShare  = 0.95
	maxRecovery = 30 * time.Second
)

// Report is the content of build/chaos.json.
type Report struct {
	Seed             uint64  `json:"seed"`
	Commands         int     `json:"commands"`
	Faults           int     `json:"faults"`
	FaultsDuringWork int     `json:"faults_during_work"`
	OKShare          float64 `json:"ok_share"`
	Unanswered       int     `json:"unanswered"`
	RanTwice         int     `json:"ran_twice"`
	OutOfOrder       int     `json:"out_of_order"`
	Leaked           int     `json:"leaked"`
	RecoveryMax      float64 `json:"recovery_s_max"`
	Details          Details `json:"details"`
}

// Details are the rest of a report.
type Details struct {
	Sabotages []string `json:"sabotages,omitempty"`
	Sessions  int      `json:"sessions"`
	Duration  float64  `json:"duration_s"`
	// Sent counts events by kind, Outcomes the commands' first results, and States the states entered.
	Sent     map[string]int `json:"sent"`
	Outcomes map[string]int `json:"outcomes"`
	States   map[string]int `json:"states"`
	Met      Met            `json:"met"`
	// LongestStall is the longest that a session with work gave no answer, during faults too.
	LongestStall    float64               `json:"longest_stall_s"`
	SlowestRecovery string                `json:"slowest_recovery"`
	Faults          map[string]FaultStats `json:"faults"`
	Violations      []Violation           `json:"violations"`
	// Shortfalls are the thresholds that were missed.
	Shortfalls []string `json:"shortfalls"`
}

// Met counts what the checks rely on having happened.
type Met struct {
	// Thaws are dozes that a process was seen to outlast, and Spares are spares that ran commands.
	Thaws  int `json:"thaws"`
	Spares int `json:"spares"`
	// Direct and Exec are pods whose runner was seen with a stream of that kind.
	Direct int `json:"direct"`
	Exec   int `json:"exec"`
	// Inputs are those that their commands read.
	Inputs int `json:"inputs"`
	// Stows are sleeps after which a workspace was on another volume.
	Stows     int `json:"stows"`
	Rollbacks int `json:"rollbacks"`
	Forks     int `json:"forks"`
	// Verified counts the readings of a whole snapshot, and Collected the objects that left the store.
	Verified  int `json:"verified"`
	Collected int `json:"collected"`
}

// FaultStats sum up the faults of one kind.
type FaultStats struct {
	Count       int     `json:"count"`
	RecoveryMax float64 `json:"recovery_s_max"`
}

// Passed reports whether every promise was kept and every threshold met.
func (r *Report) Passed() bool { return len(r.Details.Violations)+len(r.Details.Shortfalls) == 0 }

// MissedSabotages names those for which the checker did not find the very promise broken.
func (r *Report) MissedSabotages() []string {
	return slices.DeleteFunc(slices.Clone(r.Details.Sabotages), func(name string) bool { return r.count(sabotages[name].shows) > 0 })
}

func (r *Report) count(kind string) (n int) {
	for _, v := range r.Details.Violations {
		if v.Kind == kind {
			n++
		}
	}
	return n
}

// report takes the violations that were found outside the history.
func (h *history) report(config Config, took time.Duration, others []Violation) *Report {
	h.Lock()
	defer h.Unlock()
	r := &Report{Seed: config.Seed, Commands: h.commands, Faults: len(h.faults), Details: Details{
		Sabotages: config.Sabotages, Duration: seconds(took), Violations: append(append([]Violation{}, h.check()...), others...),
		Sent: map[string]int{}, Outcomes: map[string]int{}, States: map[string]int{}, Faults: map[string]FaultStats{},
	}}
	r.Unanswered, r.RanTwice, r.OutOfOrder, r.Leaked = r.count(unanswered), r.count(ranTwice), r.count(outOfOrder), r.count(leaked)+r.count(spareLeaked)
	r.Details.Met = h.met()
	r.addWork(h)
	r.addFaults(h)
	r.judge(config)
	return r
}

func (r *Report) addWork(h *history) {
	d := &r.Details
	var meant, succeeded int
	for _, s := range h.sessions {
		if len(s.events) > 0 {
			d.Sessions++
		}
		d.LongestStall = max(d.LongestStall, seconds(s.longestStall()))
		for _, change := range s.states {
			d.States[change.State]++
		}
		for _, e := range s.events {
			d.Sent[e.kind]++
			d.Sent["duplicate"] += e.copies
			if e.isCommand() && len(e.answers) > 0 {
				d.Outcomes[e.answers[0].Outcome]++
			}
			if e.isCommand() && e.wants == outcomeOK && !e.interrupted && !(e.frozen && e.had(outcomeCancelled)) {
				if meant++; e.had(outcomeOK) {
					succeeded++
				}
			}
		}
	}
	r.OKShare = math.Floor(1e4*float64(succeeded)/float64(max(meant, 1))) / 1e4
}

func (r *Report) addFaults(h *history) {
	for _, f := range h.faults {
		if f.victim != nil && f.kind.victims == nil {
			r.FaultsDuringWork++
		}
		took, session, _ := h.recovery(f, time.Now())
		stats := r.Details.Faults[f.kind.name]
		r.Details.Faults[f.kind.name] = FaultStats{stats.Count + 1, max(stats.RecoveryMax, seconds(took))}
		if seconds(took) > r.RecoveryMax {
			r.RecoveryMax = seconds(took)
			r.Details.SlowestRecovery = fmt.Sprintf("%s, after %q ended at %s", session, f, f.end.UTC().Format(time.TimeOnly))
		}
	}
}

func (r *Report) judge(config Config) {
	r.Details.Shortfalls = []string{}
	require := func(met bool, format string, args ...any) {
		if !met {
			r.Details.Shortfalls = append(r.Details.Shortfalls, fmt.Sprintf(format, args...))
		}
	}
	require(r.Commands >= config.Commands && r.Faults >= config.Faults,
		"a stuck session ended the run after %d of %d commands and %d of %d faults", r.Commands, config.Commands, r.Faults, config.Faults)
	require(r.Details.Sessions == config.Sessions, "only %d of %d sessions had work", r.Details.Sessions, config.Sessions)
	met := r.Details.Met
	require(min(met.Thaws, met.Spares, met.Direct, met.Exec, met.Inputs, met.Stows, met.Rollbacks, met.Forks, met.Verified, met.Collected) > 0, "some checks had nothing to look at: %+v", met)
	require(r.OKShare >= minOKShare, "ok_share is %v, below %v", r.OKShare, minOKShare)
	require(2*r.FaultsDuringWork >= r.Faults, "only %d of %d faults hit running work", r.FaultsDuringWork, r.Faults)
	require(r.RecoveryMax <= maxRecovery.Seconds(), "recovery took %v s, over %s: %s", r.RecoveryMax, maxRecovery, r.Details.SlowestRecovery)
}

// seconds rounds up to a tenth.
func seconds(d time.Duration) float64 { return math.Ceil(10*d.Seconds()) / 10 }
