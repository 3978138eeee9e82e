package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// commandScript appends its id and pod to a file in the workspace as it starts, and its id again
// as it ends.
func commandScript(file, id, work string) string {
	return fmt.Sprintf(`echo "%[2]s $%[3]s" >> %[1]s; %[4]secho "%[2]s end" >> %[1]s; echo "%[2]s"`, file, id, podVariable, work)
}

// probeWork notes the state of the pod's resident, a process that an earlier probe left behind,
// and leaves one if there is none. The state is that of /proc, or else "none" or "gone". Its pid
// is kept in a link, for which a full volume has room.
func probeWork(file, id string) string {
	return fmt.Sprintf(`state=none
if [ -L "resident-$%[3]s" ]; then
  state=gone; pid=$(readlink "resident-$%[3]s")
  if grep -q 86400 "/proc/$pid/cmdline"; then read -r _ _ state _ < "/proc/$pid/stat"; fi
fi
echo "%[2]s found $state" >> %[1]s
case $state in none|gone) sleep 86400 >/dev/null 2>&1 & ln -sfn $! "resident-$%[3]s"
  until grep -q '^sleep' "/proc/$!/cmdline"; do sleep 0.01; done;; esac
`, file, id, podVariable)
}

// turnScript is commandScript for a prompt whose data is its id.
func turnScript(file string) string {
	return `id=$(sed 's/.*"data":"\([^"]*\)".*/\1/'); ` + commandScript(file, "$id", "sleep 0.1; ")
}

// workspaces reads those files from the node's disk. It keeps each open, so that the last lines
// can still be read after a close has deleted the volume.
type workspaces struct {
	// dir has the volumes.
	dir, file string
	history   *history

	mu   sync.Mutex
	open map[string]*workspace // by the name of the volume
}

type workspace struct {
	file *os.File
	// partial is a line whose end has not been read.
	partial string
	reading
}

// logbook is a file's lines so far, on whichever volumes it has been. It is named after the first.
type logbook struct {
	name string
	// volume has had its last line.
	volume string
	lines  []string
}

// reading is how far one volume's file has been read.
type reading struct {
	volume string
	log    *logbook
	next   int
}

func newWorkspaces(dir, file string, h *history) *workspaces {
	return &workspaces{dir: dir, file: file, history: h, open: map[string]*workspace{}}
}

// follow looks often enough to meet every workspace: none goes before its pod has been stopped.
func (w *workspaces) follow(ctx context.Context) error {
	for pause(ctx, pollInterval) {
		if err := w.read(); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// read brings the history up to date.
func (w *workspaces) read() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	volumes, err := os.ReadDir(w.dir)
	if err != nil {
		return err
	}
	for _, volume := range volumes {
		if err := errors.Join(w.find(volume.Name(), "workspace"), w.find(volume.Name(), ".")); err != nil {
			return err
		}
	}
	for _, open := range w.open {
		if err := w.readOn(open); err != nil {
			return err
		}
	}
	return nil
}

// find opens the file in a folder of a volume, if it is new there. A restore that is repeated replaces it.
func (w *workspaces) find(volume, folder string) error {
	file, err := os.Open(filepath.Join(w.dir, volume, folder, w.file))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if old := w.open[volume]; old != nil {
		was, _ := old.file.Stat() // Both are open.
		if is, _ := file.Stat(); os.SameFile(was, is) {
			return file.Close()
		}
		if err := errors.Join(w.readOn(old), old.file.Close()); err != nil {
			return err
		}
	}
	w.open[volume] = &workspace{file: file, reading: reading{volume: volume}}
	return nil
}

func (w *workspaces) readOn(open *workspace) error {
	more, err := io.ReadAll(open.file)
	lines := strings.Split(open.partial+string(more), "\n")
	open.partial = lines[len(lines)-1]
	for _, line := range lines[:len(lines)-1] {
		w.history.readLine(&open.reading, line, time.Now())
	}
	return err
}

// readLine passes over the lines that a snapshot has brought from another volume. A file that departs
// from those counts as another workspace from there on.
func (h *history) readLine(r *reading, line string, now time.Time) {
	isNew := false
	h.locked(func() {
		switch {
		case r.log == nil && h.logs[line] != nil:
			r.log = h.logs[line]
			h.copies++
		case r.log == nil:
			r.log = &logbook{name: r.volume}
			h.logs[line] = r.log
		case r.next < len(r.log.lines) && r.log.lines[r.next] != line:
			r.log = &logbook{name: r.volume, lines: slices.Clone(r.log.lines[:r.next])}
			h.logs[r.log.lines[0]] = r.log
		}
		if isNew = r.next == len(r.log.lines); isNew {
			r.log.lines, r.log.volume = append(r.log.lines, line), r.volume
		}
		r.next++
	})
	if isNew {
		h.addLine(r.log.name, line, now)
	}
}

// fileOf returns the volume on which a mark's workspace was last met, and the path of its file.
func (w *workspaces) fileOf(m *mark) (volume, path string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, open := range w.open {
		if open.log != nil && open.log.name == m.workspace && open.log.volume == open.volume {
			return open.volume, open.file.Name()
		}
	}
	return "", ""
}

func (w *workspaces) close() {
	for _, open := range w.open {
		_ = open.file.Close() // It was only read.
	}
}

func (h *history) addLine(workspace, line string, now time.Time) {
	h.Lock()
	defer h.Unlock()
	id, rest, _ := strings.Cut(line, " ")
	switch e := h.events[id]; {
	case e == nil:
		h.strays = append(h.strays, fmt.Sprintf("the line %q on %s", line, workspace))
	case rest == "end":
		e.finished = true
	case rest == "heard" && e.kind == kindInput:
		e.hear(now)
	case strings.HasPrefix(rest, "digest "):
		e.digest = strings.TrimPrefix(rest, "digest ")
	case strings.HasPrefix(rest, "found "):
		e.found = strings.TrimPrefix(rest, "found ")
	default:
		m := &mark{event: e, workspace: workspace, pod: rest, seenAt: now}
		e.starts, h.marks = append(e.starts, m), append(h.marks, m)
	}
}
