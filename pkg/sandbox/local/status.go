package local

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// observe gives the Status a PodUID only while its runner lives.
func (f folder) observe(ref sandbox.Ref) (sandbox.Status, error) {
	s, err := f.load()
	if err != nil {
		return sandbox.Status{}, fmt.Errorf("read sandbox %s: %w", f.name(), err)
	}
	if s == nil || !s.isOf(ref) {
		return sandbox.Status{Ref: ref, Phase: sandbox.PhaseAbsent}, nil
	}
	alive, err := s.Runner.alive()
	if err != nil {
		return sandbox.Status{}, fmt.Errorf("look for the runner of sandbox %s: %w", f.name(), err)
	}
	status := sandbox.Status{Ref: ref, Name: f.name(), UID: s.UID, Generation: s.Generation, Created: s.Created, Warm: ref.Spare != ""}
	if alive {
		status.PodUID = s.PodUID
	}
	switch {
	case s.deleting:
		status.Phase = sandbox.PhaseDeleting
	case s.Suspended && alive:
		status.Phase = sandbox.PhaseSuspending
	case s.Suspended:
		status.Phase = sandbox.PhaseSuspended
	case !alive:
		status.Phase, status.Message = sandbox.PhasePending, f.whyNoRunner()
	case !f.hasSocket() && s.Ended != "":
		status.Phase, status.Message = sandbox.PhasePending, "the runner is starting again; "+s.Ended
	case !f.hasSocket():
		status.Phase, status.Message = sandbox.PhasePending, "the runner is starting"
	default:
		status.Phase = sandbox.PhaseReady
	}
	return status, nil
}

func (f folder) hasSocket() bool {
	_, err := os.Lstat(f.path(socketFile))
	return err == nil
}

// whyNoRunner quotes the last line of the runner's log.
func (f folder) whyNoRunner() string {
	const message, limit = "the runner has ended", 512
	log, err := os.Open(f.path(logFile))
	if err != nil {
		return message
	}
	defer func() { _ = log.Close() }()
	_, _ = log.Seek(-limit, io.SeekEnd) // A shorter log is read from its start.
	tail, _ := io.ReadAll(io.LimitReader(log, limit))
	tail = bytes.TrimSpace(tail)
	if len(tail) == 0 {
		return message
	}
	return fmt.Sprintf("%s; it last said %q", message, tail[bytes.LastIndexByte(tail, '\n')+1:])
}
