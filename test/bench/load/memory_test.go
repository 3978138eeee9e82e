//go:build linux && !cluster

package load

import (
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// memoryCap is in MiB, and for each of Lullwake's processes.
func memoryCap() int {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return 1024
	}
	return 128
}

var heapPattern = regexp.MustCompile(`RssAnon:\s*(\d+) kB`)

// sampleMemory samples what a process holds, less its program file, and kills it above most. end
// returns the samples. All are in MiB.
func sampleMemory(t *testing.T, name string, pid, most int) (end func() []int) {
	var samples []int
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for ticks := time.Tick(100 * time.Millisecond); ; {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			match := heapPattern.FindSubmatch(status)
			if match == nil {
				return
			}
			kib, _ := strconv.Atoi(string(match[1]))
			if samples = append(samples, kib>>10); !assert.LessOrEqual(t, kib>>10, most, "MiB of %s", name) {
				assert.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
				return
			}
			select {
			case <-stop:
				return
			case <-ticks:
			}
		}
	}()
	end = sync.OnceValue(func() []int {
		close(stop)
		<-stopped
		return samples
	})
	t.Cleanup(func() { end() })
	return end
}

// watchPeak holds a process to most MiB until check is called.
func watchPeak(t *testing.T, name string, pid, most int) (check func()) {
	end := sampleMemory(t, name, pid, most)
	return func() {
		if samples := end(); assert.NotEmpty(t, samples, "%s was not running", name) {
			t.Logf("%s held at most %d MiB", name, slices.Max(samples))
		}
	}
}

// watchMemory holds it to the cap. At full size it requires the second half of the run to need little more than the first.
func watchMemory(t *testing.T, name string, pid int) (check func()) {
	end := sampleMemory(t, name, pid, memoryCap())
	check = sync.OnceFunc(func() {
		samples := end()
		if !assert.Greater(t, len(samples), 1, "%s was not running", name) {
			return
		}
		early, late := slices.Max(samples[:len(samples)/2]), slices.Max(samples[len(samples)/2:])
		t.Logf("%s held at most %d MiB in the first half and %d MiB in the second", name, early, late)
		if *full {
			assert.LessOrEqual(t, late, early*3/2+8, "the memory of %s grows", name)
		}
	})
	t.Cleanup(check)
	return check
}
