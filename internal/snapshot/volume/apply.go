package volume

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/lullwake/lullwake/internal/snapshot"
)

// step is one line of a plan, as JSON. A later release may have to read it.
type step struct {
	Op   string `json:"op"`
	Name []byte `json:"name,omitempty"`
	// Staged is the name that both sides of a swap have in the stage.
	Staged string `json:"staged,omitempty"`
	// Old and New are nil for the side of a swap that has nothing, and for another user's folder.
	Old *traits `json:"old,omitempty"`
	New *traits `json:"new,omitempty"`
}

const (
	// opEnter is followed by the steps in that folder, and opLeave.
	opEnter, opLeave = "enter", "leave"
	opSwap           = "swap"
	// opTouch changes only traits.
	opTouch = "touch"
)

type direction bool

const forward, backward direction = true, false

// applier goes through the intent once. Whether a thing has been moved shows in whether the stage has
// it, so this can start over after any step, and in either direction.
type applier struct {
	*walker
	direction
	steps *json.Decoder
	// What leaves the folder goes to out, and what enters it comes from in.
	out, in folder
	placing bool
}

// apply takes all out before it puts any in, since on macOS two names can be one.
func (v Volume) apply(d direction) error {
	if err := v.pass(d, false); err != nil {
		return err
	}
	return v.pass(d, true)
}

func (v Volume) pass(d direction, placing bool) (err error) {
	a := applier{direction: d, placing: placing}
	if a.walker, err = v.walk(); err != nil {
		return err
	}
	defer a.close()
	intent, err := os.Open(v.staged(intentFile))
	if err != nil {
		return err
	}
	defer intent.Close()
	old, oldErr := openFolder(v.staged(oldFolder))
	defer old.close()
	staged, stagedErr := openFolder(v.staged(newFolder))
	defer staged.close()
	if err := cmp.Or(oldErr, stagedErr); err != nil {
		return err
	}
	if a.steps, a.out, a.in = json.NewDecoder(intent), old, staged; d == backward {
		a.out, a.in = staged, old
	}
	return a.takeSteps(a.above, true)
}

// takeSteps takes those in one folder.
func (a *applier) takeSteps(f folder, above bool) error {
	for {
		var s step
		if err := a.steps.Decode(&s); err != nil || s.Op == opLeave {
			return err
		}
		if above {
			return at(nil, a.take(f, s))
		}
		if err := a.step(string(s.Name), func() error { return a.take(f, s) }); err != nil {
			return err
		}
	}
}

func (a *applier) take(f folder, s step) (err error) {
	name, from, to := string(s.Name), s.Old, s.New
	if a.direction == backward {
		from, to = to, from
	}
	switch {
	case s.Op == opEnter:
		err = a.enter(f, name)
	case s.Op == opSwap && !a.placing && from != nil:
		err = a.takeOut(f, name, s.Staged)
	case s.Op == opSwap && a.placing && to != nil:
		err = a.putIn(f, name, s.Staged)
	case s.Op != opSwap && s.Op != opTouch:
		err = fmt.Errorf("the plan has the step %.20q", s.Op)
	}
	if err != nil || !a.placing || to == nil || s.Op == opSwap && to.Type != snapshot.Folder {
		return err
	}
	n, err := f.stat(name)
	if err == nil && n.Type == to.Type && n.traits != *to {
		return f.give(name, *to)
	} else if errors.Is(err, fs.ErrNotExist) && a.direction == backward {
		return nil // That is why the restore has failed.
	}
	return err
}

// unlock lets a folder be changed, or moved. If it cannot, the change will say so.
func unlock(f folder, name string) {
	if n, err := f.stat(name); err == nil && n.Type == snapshot.Folder && n.Mode&mayChange != mayChange {
		_ = f.chmod(name, n.Mode|mayChange)
	}
}

func (a *applier) enter(parent folder, name string) error {
	unlock(parent, name)
	f, err := parent.enter(name)
	if err != nil {
		return err
	}
	defer f.close()
	return a.takeSteps(f, false)
}

func (a *applier) takeOut(f folder, name, staged string) error {
	if done, err := a.out.has(staged); done || err != nil {
		return err
	}
	unlock(f, name)
	return f.move(name, a.out, staged)
}

func (a *applier) putIn(f folder, name, staged string) error {
	if waits, err := a.in.has(staged); !waits {
		return err
	}
	return a.in.move(staged, f, name)
}
