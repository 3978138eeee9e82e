package task

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/lullwake/lullwake/pkg/events"
)

const (
	maxWaitedFor    = 3
	maxCommandShown = 200
)

// showWait keeps the status saying what holds up a suspend or close.
func (s *server) showWait(ctx context.Context) error {
	wait, err := s.describeWait(ctx)
	if err != nil || reflect.DeepEqual(wait, s.record.WaitingFor) {
		return err
	}
	s.record.WaitingFor = wait
	return s.save(ctx)
}

func (s *server) describeWait(ctx context.Context) (*events.Wait, error) {
	stop := s.input.firstStop()
	if stop == nil || s.runner.ending != nil {
		return nil, nil
	}
	var work []events.Work
	for _, j := range s.runner.jobs {
		if e := j.entry; !e.LetSleep {
			work = append(work, events.Work{Type: e.Type, Source: e.Cause.Source, ID: e.Cause.ID, Command: e.Command, StartedAt: e.HandedAt})
		}
	}
	if len(work) == 0 {
		return nil, nil
	}
	var wait events.Wait
	if stop == s.heldStop && s.record.WaitingFor != nil {
		wait = *s.record.WaitingFor
	} else {
		input, err := stop.load(ctx)
		if input == nil {
			return nil, err
		}
		s.heldStop, wait = stop, events.Wait{Type: input.Event.Type(), Source: input.Cause.Source, ID: input.Cause.ID}
	}
	slices.SortFunc(work, func(a, b events.Work) int { return cmp.Or(a.StartedAt.Compare(b.StartedAt), cmp.Compare(a.ID, b.ID)) })
	wait.Work = work[:min(len(work), maxWaitedFor)]
	wait.More = len(work) - len(wait.Work)
	return &wait, nil
}

func commandShown(command events.Command) string {
	return clipTo(cmp.Or(command.Line, strings.Join(command.Argv, " ")), maxCommandShown)
}
