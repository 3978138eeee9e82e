package process

import (
	"io"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// On cgroup v2 the kubelet has the kernel kill a whole container when it runs out of memory, and a
// container cannot turn that off. So the supervisor kills one process shortly before.

const (
	// fillRate, in bytes a second, is more than a few cores can take. It sets how often to look.
	fillRate      = 8 << 30
	shortestWatch = time.Millisecond
	longestWatch  = time.Second
	// fruitlessWatch follows a look that found memory short, and nothing worth killing.
	fruitlessWatch = 50 * time.Millisecond
)

// memoryGroup is the folder of a cgroup whose processes would all be killed together, if any.
type memoryGroup string

func memoryGroupOf(counter oomCounter) memoryGroup {
	g := memoryGroup(path.Dir(string(counter)))
	if counter == "" || strings.TrimSpace(g.text("memory.oom.group")) != "1" {
		return ""
	}
	return g
}

func (g memoryGroup) text(name string) string { return readText(path.Join(string(g), name)) }

// number is zero for "max".
func (g memoryGroup) number(name string) int64 { return int64(numberAfter(g.text(name), "")) }

// room returns how much more may be used before the supervisor acts, and the reserve that it
// keeps beyond that in order to be first.
func (g memoryGroup) room() (room, reserve int64) {
	limit := g.number("memory.max")
	if limit == 0 {
		return math.MaxInt64, 0
	}
	reserve = min(max(limit/16, 8<<20), 256<<20)
	room = limit - reserve - g.number("memory.current")
	if room > limit/2 {
		return room, reserve
	}
	// The kernel drops caches, and swaps, before it kills.
	stat := "\n" + g.text("memory.stat")
	for _, field := range []string{"active_file", "inactive_file", "slab_reclaimable"} {
		room += int64(numberAfter(stat, "\n"+field+" "))
	}
	return room + max(0, g.number("memory.swap.max")-g.number("memory.swap.current")), reserve
}

// guardMemory looks more often as less is left, and not at all while nothing runs.
func (s *Supervisor) guardMemory(g memoryGroup) {
	for {
		s.mu.Lock()
		for s.childless || s.Frozen() {
			s.changed.Wait()
		}
		s.mu.Unlock()
		switch room, reserve := g.room(); {
		case room > 0:
			time.Sleep(max(shortestWatch, time.Duration(min(float64(room)/fillRate, longestWatch.Seconds())*float64(time.Second))))
		case !s.killLargest(reserve / 2):
			time.Sleep(fruitlessWatch)
		}
	}
}

// killLargest kills the largest process of the largest command, if that holds at least so much.
func (s *Supervisor) killLargest(least int64) bool {
	all, _ := list() // What it could read will do.
	totals, largest := map[mark]int64{}, map[mark]info{}
	var worst mark
	for _, i := range withDescendants(all, s.owns) {
		if totals[i.mark] += i.resident; totals[i.mark] > totals[worst] {
			worst = i.mark
		}
		if i.resident > largest[i.mark].resident {
			largest[i.mark] = i
		}
	}
	if totals[worst] < least {
		return false
	}
	s.mu.Lock()
	for _, p := range s.children {
		if p.mark == worst {
			p.starved.Store(true)
		}
	}
	s.mu.Unlock()
	victim := largest[worst].id
	_ = syscall.Kill(victim.pid, syscall.SIGKILL)
	// Until it has given its memory back, another would be killed for nothing.
	for deadline := time.Now().Add(longestWatch); time.Now().Before(deadline); time.Sleep(shortestWatch) {
		if i, alive := describe(victim.pid); !alive || i.id != victim {
			break
		}
	}
	return true
}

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
	f, err := openUnpolled(name, os.O_RDONLY)
	if err != nil {
		return ""
	}
	defer f.Close()
	b, _ := io.ReadAll(f)
	return string(b)
}

// openUnpolled is for the kernel's own files, which never block. os.OpenFile would take more calls
// to set up polling than to read one.
func openUnpolled(name string, flag int) (*os.File, error) {
	fd, err := syscall.Open(name, flag|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// numberAfter returns the number that follows label in text, or zero.
func numberAfter(text, label string) uint64 {
	_, rest, _ := strings.Cut(text, label)
	rest = strings.TrimLeft(rest, " ")
	n, _ := strconv.ParseUint(strings.TrimSuffix(rest, strings.TrimLeft(rest, "0123456789")), 10, 64)
	return n
}
