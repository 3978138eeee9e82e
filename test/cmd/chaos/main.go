// Command chaos makes one chaos run on the test cluster, and writes build/chaos.json.
// docs/guarantees.md describes it.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lullwake/lullwake/test/chaos"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

// shown is how many violations of each kind are printed. The report has them all.
const shown = 5

func main() {
	log.SetFlags(log.Ltime | log.LUTC)
	var config chaos.Config
	flag.Uint64Var(&config.Seed, "seed", 1, "fixes the events and the order of the faults")
	flag.IntVar(&config.Commands, "commands", 10_000, "the least number of commands")
	flag.IntVar(&config.Faults, "faults", 200, fmt.Sprintf("the number of faults; the first %d are one of each kind", len(chaos.FaultKinds())))
	flag.Func("kinds", "the faults to choose from, with commas between (default all): "+strings.Join(chaos.FaultKinds(), ","), func(names string) error {
		config.Kinds = strings.Split(names, ",")
		return nil
	})
	flag.IntVar(&config.Sessions, "sessions", 50, "the number of sessions")
	flag.IntVar(&config.Active, "active", 5, "how many sessions are given work at a time")
	flag.DurationVar(&config.Patience, "patience", 2*time.Minute, "how long to wait for an answer, or for leftovers to go")
	flag.Func("sabotage", "break promises in the programs, and succeed only if the checker finds each: any of "+strings.Join(chaos.Sabotages(), ","),
		func(names string) error {
			config.Sabotages = strings.Split(names, ",")
			return nil
		})
	flag.Parse()
	if err := run(config); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(config chaos.Config) (err error) {
	if flag.NArg() > 0 {
		return fmt.Errorf("there are only flags, and %q is not one", flag.Arg(0))
	}
	if _, err := os.Stat("go.work"); err != nil {
		return errors.New("run this at the top of a checkout of Lullwake")
	}
	// Only from there can a worker reach the pods' addresses.
	if err := cluster.EnterNode(); err != nil {
		return err
	}
	sabotage := strings.Join(config.Sabotages, ",")
	if config.Root, err = os.Getwd(); err != nil {
		return err
	}
	if config.Dir = filepath.Join(config.Root, "build", "chaos"); sabotage != "" {
		config.Dir += "-" + sabotage
	} else if err := os.RemoveAll(config.Dir + ".json"); err != nil { // An old report must not pass for this run's.
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	report, err := chaos.Run(ctx, config)
	if report == nil {
		return err
	}
	text, _ := json.MarshalIndent(report, "", "  ") // It has no value that cannot be encoded.
	if err := errors.Join(err, os.WriteFile(config.Dir+".json", append(text, '\n'), 0o644)); err != nil {
		return err
	}
	summarize(report)
	switch {
	case sabotage == "" && !report.Passed():
		return fmt.Errorf("FAIL: see %[1]s.json, and timeline.txt and the logs in %[1]s", config.Dir)
	case sabotage == "":
		fmt.Println("PASS")
	case len(report.MissedSabotages()) > 0:
		return fmt.Errorf("FAIL: the checker missed the sabotage %q; see %s", report.MissedSabotages(), config.Dir)
	default:
		fmt.Printf("PASS: the checker caught the sabotage %q\n", sabotage)
	}
	return nil
}

func summarize(r *chaos.Report) {
	fmt.Printf("seed %d: %d commands and %d faults (%d during work) in %.0f s\n", r.Seed, r.Commands, r.Faults, r.FaultsDuringWork, r.Details.Duration)
	fmt.Printf("ok_share %v, unanswered %d, ran_twice %d, out_of_order %d, leaked %d, recovery_s_max %v\n",
		r.OKShare, r.Unanswered, r.RanTwice, r.OutOfOrder, r.Leaked, r.RecoveryMax)
	fmt.Printf("met: %+v\n", r.Details.Met)
	for _, name := range slices.Sorted(maps.Keys(r.Details.Faults)) {
		fmt.Printf("%4d × %-30s recovered within %v s\n", r.Details.Faults[name].Count, name, r.Details.Faults[name].RecoveryMax)
	}
	seen := map[string]int{}
	for _, v := range r.Details.Violations {
		if seen[v.Kind]++; seen[v.Kind] <= shown {
			fmt.Println(v)
		}
	}
	if len(r.Details.Sabotages) > 0 {
		return // Such a run is cut short.
	}
	for _, shortfall := range r.Details.Shortfalls {
		fmt.Println(shortfall)
	}
}
