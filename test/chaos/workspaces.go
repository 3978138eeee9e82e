package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/lullwake/lullwake/test/harness/cluster"
)

// commandScript appends its id and pod to a file in the workspace as it starts, and its id again
// as it ends.
func commandScript(file, id, work string) string {
	return fmt.Sprintf(`echo "%[2]s $%[3]s" >> %[1]s; %[4]secho "%[2]s end" >> %[1]s; echo "%[2]s"`, file, id, podVariable, work)
}

// probeWork notes the state of the pod's resident, a process that an earlier probe left behind,
// and leaves one if there is none. The state is that of /proc, or else "none" or "gone".
func probeWork(file, id string) string {
	return fmt.Sprintf(`state=none
if [ -e "resident-$%[3]s" ]; then
  state=gone; read -r pid < "resident-$%[3]s"
  if grep -q 86400 "/proc/$pid/cmdline"; then read -r _ _ state _ < "/proc/$pid/stat"; fi
fi
echo "%[2]s found $state" >> %[1]s
case $state in none|gone) sleep 86400 >/dev/null 2>&1 & echo $! > "resident-$%[3]s"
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
	file    string
	history *history

	mu   sync.Mutex
	open map[string]*workspace // by the name of the volume
}

type workspace struct {
	file *os.File
	// partial is a line whose end has not been read.
	partial string
}

func newWorkspaces(file string, h *history) *workspaces {
	return &workspaces{file: file, history: h, open: map[string]*workspace{}}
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
	volumes, err := os.ReadDir(cluster.VolumesDir())
	if err != nil {
		return err
	}
	for _, volume := range volumes {
		if w.open[volume.Name()] != nil {
			continue
		}
		file, err := os.Open(filepath.Join(cluster.VolumesDir(), volume.Name(), "workspace", w.file))
		if err == nil {
			w.open[volume.Name()] = &workspace{file: file}
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for volume, open := range w.open {
		more, err := io.ReadAll(open.file)
		if err != nil {
			return err
		}
		lines := strings.Split(open.partial+string(more), "\n")
		open.partial = lines[len(lines)-1]
		for _, line := range lines[:len(lines)-1] {
			w.history.addLine(volume, line, time.Now())
		}
	}
	return nil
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
	case strings.HasPrefix(rest, "found "):
		e.found = strings.TrimPrefix(rest, "found ")
	default:
		m := &mark{event: e, workspace: workspace, pod: rest, seenAt: now}
		e.starts, h.marks = append(e.starts, m), append(h.marks, m)
	}
}
