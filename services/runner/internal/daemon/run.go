package daemon

import "github.com/lullwake/lullwake/services/runner/internal/process"

// Run is one instance of a daemon's program.
type Run struct {
	Spec *Spec
	// Killed and Survivors may be read once the run has ended. Killed says that it did not exit
	// by itself, and Survivors what could not be killed.
	Killed    bool
	Survivors error

	daemon  *Daemon
	process *process.Process
	ended   chan struct{}

	// These are guarded by the daemon's lock.
	users, condemned int
	overdue          bool
}

// Use returns the current instance, which is then not replaced until Release is called. If there
// is none to use, draining says whether that is because an outdated one still has users.
func (d *Daemon) Use() (run *Run, draining bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.current == nil || d.current.retired() {
		return nil, d.current != nil
	}
	d.current.users++
	return d.current, false
}

func (r *Run) retired() bool { return r.condemned > 0 || r.Spec != r.daemon.want }

// Release undoes Use.
func (r *Run) Release() { r.daemon.change(func() { r.users-- }) }

// Condemn takes the place of Release. The instance gets no new users and is replaced when the
// others have gone, unless pardon is called first.
func (r *Run) Condemn() (pardon func()) {
	r.daemon.change(func() { r.users, r.condemned = r.users-1, r.condemned+1 })
	return func() { r.daemon.change(func() { r.condemned-- }) }
}

// Kill has the instance replaced whoever uses it.
func (r *Run) Kill() { r.daemon.change(func() { r.overdue = true }) }

// Rouse lets the instance run until done is called, even in a frozen sandbox.
func (r *Run) Rouse() (done func()) { return r.process.Rouse() }

// Ended is closed when the instance and all that it started are dead, or the runner is stopping.
func (r *Run) Ended() <-chan struct{} { return r.ended }
