package events

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Resources are the CPU and memory of a session's sandbox. One that is empty is left as it is.
type Resources struct {
	// CPU is a number of cores such as "2" or "0.5", or of thousandths of one such as "500m".
	CPU Cores `json:"cpu,omitempty"`
	// Memory is a size with its unit, such as "512Mi" or "2G".
	Memory string `json:"memory,omitempty"`
}

// Cores is written as a string or as a number.
type Cores string

var (
	cpuAmount    = regexp.MustCompile(`^([1-9][0-9]{0,6}m|[1-9][0-9]{0,3}(\.[0-9]{1,3})?|0\.([1-9][0-9]{0,2}|0[1-9][0-9]?|00[1-9]))$`)
	memoryAmount = regexp.MustCompile(`^([1-9][0-9]{0,5}(?:\.[0-9]{1,3})?)([MGT]i?)$`)
	memoryUnits  = map[string]float64{"M": 1e6, "G": 1e9, "T": 1e12, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40}
)

// MilliCPU returns CPU in thousandths of a core, or zero if it is empty or not valid.
func (r Resources) MilliCPU() int64 {
	if !cpuAmount.MatchString(string(r.CPU)) {
		return 0
	}
	number, thousandths := strings.CutSuffix(string(r.CPU), "m")
	amount, _ := strconv.ParseFloat(number, 64) // The pattern has checked it.
	if !thousandths {
		amount *= 1000
	}
	return int64(math.Round(amount))
}

// MemoryBytes returns Memory in bytes, or zero if it is empty or not valid.
func (r Resources) MemoryBytes() int64 {
	match := memoryAmount.FindStringSubmatch(r.Memory)
	if match == nil {
		return 0
	}
	amount, _ := strconv.ParseFloat(match[1], 64) // The pattern has checked it.
	return int64(math.Round(amount * memoryUnits[match[2]]))
}

func (r *Resources) validate() error {
	switch {
	case r == nil:
	case r.CPU != "" && r.MilliCPU() == 0:
		return fmt.Errorf("resources.cpu must be a number of cores such as 2, 0.5 or 500m, not %s", quote(string(r.CPU)))
	case r.Memory != "" && r.MemoryBytes() == 0:
		return fmt.Errorf("resources.memory must be a size such as 512Mi or 2Gi, not %s", quote(r.Memory))
	}
	return nil
}

// UnmarshalJSON reads a string or a number.
func (c *Cores) UnmarshalJSON(b []byte) error { return unmarshal(c, b, "cpu", readCores) }

func readCores(v value) (Cores, error) {
	if v.kind() == jsonNumber {
		return Cores(v), nil
	}
	if err := v.expect(jsonString); err != nil {
		return "", err
	}
	return Cores(v.text()), nil
}
