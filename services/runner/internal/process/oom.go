package process

import (
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// oomCounter is the file that counts the out-of-memory kills in this process's cgroup, if any.
type oomCounter string

const oomKillField = "\noom_kill "

func oomCounterUnder(mount, membership string) oomCounter {
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		var top, name string
		switch {
		case len(fields) < 3:
			continue
		case fields[1] == "":
			top, name = mount, "memory.events"
		case slices.Contains(strings.Split(fields[1], ","), "memory"):
			top, name = path.Join(mount, "memory"), "memory.oom_control"
		default:
			continue
		}
		// A container may have its own cgroup mounted at the top, yet be shown the host's path.
		for _, file := range []string{path.Join(top, fields[2], name), path.Join(top, name)} {
			if strings.Contains(readText(file), oomKillField) {
				return oomCounter(file)
			}
		}
	}
	return ""
}

func (c oomCounter) kills() uint64 { return numberAfter(readText(string(c)), oomKillField) }

// readText returns "" for a file that cannot be read.
func readText(name string) string {
	b, _ := os.ReadFile(name)
	return string(b)
}

// numberAfter returns the number that follows label in text, or zero.
func numberAfter(text, label string) uint64 {
	_, rest, _ := strings.Cut(text, label)
	rest = strings.TrimLeft(rest, " ")
	n, _ := strconv.ParseUint(strings.TrimSuffix(rest, strings.TrimLeft(rest, "0123456789")), 10, 64)
	return n
}
