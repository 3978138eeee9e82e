// Package cores keeps the runner on one core while it only starts commands and waits for them.
// With more, Go's scheduler wakes a thread at each step and polls through each sync, which adds a
// quarter to the runner's CPU time for a command.
package cores

import (
	"runtime"
	"sync"
)

var (
	mu sync.Mutex
	// users counts the calls of UseAll that are not done.
	users  int
	single bool
)

// UseOne lasts until the next [UseAll], and does nothing during one.
func UseOne() {
	mu.Lock()
	defer mu.Unlock()
	if users == 0 && !single {
		single = true
		runtime.GOMAXPROCS(1)
	}
}

// UseAll is for moving data in bulk. It lasts at least until done is called.
func UseAll() (done func()) {
	mu.Lock()
	defer mu.Unlock()
	if users++; single {
		single = false
		runtime.SetDefaultGOMAXPROCS()
	}
	return func() {
		mu.Lock()
		defer mu.Unlock()
		users--
	}
}
