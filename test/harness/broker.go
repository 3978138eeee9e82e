package harness

import (
	"fmt"
	"slices"

	"github.com/lullwake/lullwake/internal/dev/child"
)

// AddBroker starts a broker, by a call of inside, which can put it in another network. The flags
// must say where it listens, and how it reaches NATS and any cluster from there.
func (s *Stack) AddBroker(inside func(start func() error) error, flags ...string) *Process {
	s.t.Helper()
	provider := []string{"--provider", "local"}
	if OnKubernetes {
		provider = []string{"--provider", "kubernetes", "--installation", s.Installation}
	}
	p := s.program(fmt.Sprintf("broker-%d", len(s.processes)), Binary(s.t, "lullwake-broker"), readyLine,
		slices.Concat(provider, []string{"--config", s.ConfigFile}, flags))
	launch := p.launch
	p.launch = func() (run *child.Process, ready func() bool, err error) {
		err = inside(func() (err error) {
			run, ready, err = launch()
			return err
		})
		return run, ready, err
	}
	s.processes = slices.Insert(s.processes, 0, p)
	p.Start()
	return p
}
