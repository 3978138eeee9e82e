package wire

import "slices"

// tooNew refuses what a runner of version 1 would ignore or misread.
func (w *Work) tooNew() error {
	var what string
	switch {
	case w.Exec != nil && w.Exec.StdinUploaded:
		return Failf("unsupported", "this sandbox's runner is too old to take input as an object; write the input to a file, or suspend the session first")
	case w.Capture != nil, w.Restore != nil:
		return errNoSnapshots
	case w.Exec != nil && (w.Exec.StdinOpen || w.Exec.TTY != nil):
		what = "open input and terminals"
	case w.Steer != nil:
		what = "input, signals and the list of processes"
	case w.Code != nil:
		what = "the interpreter"
	case w.File != nil && slices.Contains([]FileOp{FileStat, FileMkdir, FileMove, FileWatch}, w.File.Op):
		what = "file." + string(w.File.Op)
	case w.File != nil && (len(w.File.Attributes) > 0 || w.File.Depth > 0 || w.File.After != ""):
		what = "attributes, depth and after"
	default:
		return nil
	}
	return Failf("unsupported", "this sandbox's runner is too old for %s; suspend the session first", what)
}
