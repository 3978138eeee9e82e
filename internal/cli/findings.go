package cli

import (
	"fmt"
	"strings"

	"github.com/lullwake/lullwake/internal/doctor"
)

// A finding is the JSON form of one of doctor's checks.
type finding struct {
	Part string `json:"part"`
	doctor.Finding
}

var statusColours = map[doctor.Status]int{doctor.OK: 32, doctor.Warn: 33, doctor.Fail: 31}

// reportOn prints findings as they come, since a check that fails may take a while.
func (v *visit) reportOn(part string) doctor.Report {
	return func(f doctor.Finding) {
		if n := len(v.findings); n == 0 || v.findings[n-1].Part != part {
			v.sayf("%s\n", part)
		}
		v.findings = append(v.findings, finding{part, f})
		status := v.colour(statusColours[f.Status], fmt.Sprintf("%-4s", f.Status))
		v.sayf("  %s  %s: %s\n", status, printable(strings.TrimSpace(f.Check+" "+f.Subject)), printable(f.Message))
		if f.Fix != "" {
			v.sayf("        Fix: %s\n", strings.ReplaceAll(printableLines(f.Fix), "\n", "\n             "))
		}
	}
}

func (v *visit) sayf(format string, args ...any) {
	if v.format == formatText {
		fmt.Fprintf(v.stdout, format, args...)
	}
}

func (v *visit) conclude() error {
	tally := map[doctor.Status]int{}
	for _, f := range v.findings {
		tally[f.Status]++
	}
	v.sayf("\n%d ok, %d to look into, %d failed.\n", tally[doctor.OK], tally[doctor.Warn], tally[doctor.Fail])
	if v.format == formatJSON {
		if err := v.printJSON(v.findings); err != nil {
			return err
		}
	}
	if tally[doctor.Fail] > 0 {
		return exitCode(exitError)
	}
	return nil
}
