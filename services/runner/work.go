package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/wire"
	"github.com/lullwake/lullwake/services/runner/internal/cores"
	"github.com/lullwake/lullwake/services/runner/internal/files"
	"github.com/lullwake/lullwake/services/runner/internal/journal"
)

// The causes with which a work's context ends, besides the runner's stopping.
var (
	errCancelled = errors.New("cancelled")
	errRetired   = fmt.Errorf("%w, since the sandbox is about to stop", errCancelled)
	errTimeout   = errors.New("timed out")
)

// do takes journaled work to its outcome.
func (a *attachment) do(ctx context.Context, w wire.Work, upload *files.Upload, started func()) {
	r := a.runner
	r.mendWorkspace()
	var (
		outcome  wire.Outcome
		download *files.Download
	)
	switch {
	case w.Exec != nil:
		outcome = r.runCommand(ctx, w, upload, started)
	case conveys(w):
		outcome = r.awaitCalls(ctx, w.Key, started)
	case w.Steer != nil:
		outcome = a.steer(ctx, w.Steer, upload, started)
	case w.Turn != nil:
		started()
		outcome = a.runTurn(ctx, w)
	case w.Code != nil:
		outcome, download = r.runCode(ctx, w, started)
	case w.File != nil && w.File.Op == wire.FileWatch:
		outcome = r.runWatch(ctx, w.Key, w.File, started)
	default:
		started()
		outcome, download = a.runFile(ctx, w.File, upload)
	}
	started()
	upload.Discard()
	// Its process may have been seen to die before its context was seen to end.
	if cause := context.Cause(ctx); errors.Is(cause, errRolledBack) && outcome.Outcome != wire.OK {
		outcome.Outcome, outcome.Reason, outcome.Message = wire.Cancelled, "rolled_back", "the workspace was rolled back"
	}

	// This comes first, because the key may be used again as soon as it is acknowledged.
	r.mu.Lock()
	delete(r.running, w.Key)
	if t := r.turns[w.Key]; t != nil {
		delete(r.turns, w.Key)
		defer close(t.recorded)
	}
	if download != nil {
		r.downloads[w.Key] = download
	}
	r.mu.Unlock()
	r.finish(w.Key, outcome, download)
}

// mendWorkspace makes the workspace and the temporary folder again if a command has removed them.
// If that fails, whatever needs them will say why.
func (r *runner) mendWorkspace() {
	_, _ = os.Mkdir(r.workspace, 0o755), os.Mkdir(r.temp, 0o700)
	if r.mounted != "" {
		// A restore of a snapshot without it would take it from under its mount.
		_ = os.Mkdir(filepath.Join(r.workspace, r.mounted), 0o755)
	}
}

// withTimeout takes zero for none. It does not count the time for which the runner is frozen.
func (r *runner) withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := r.Clock().AfterFunc(timeout, func() { cancel(fmt.Errorf("%w after %s", errTimeout, timeout)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

func (a *attachment) runFile(ctx context.Context, f *wire.File, upload *files.Upload) (wire.Outcome, *files.Download) {
	defer cores.UseAll()()
	file, download, err := a.files.Do(ctx, *f, upload)
	switch {
	case err == nil:
		if f.Op == wire.FileList {
			a.files.Conceal(a.setup.Policy, f.Path, file)
		}
		return wire.Outcome{Outcome: wire.OK, File: file}, download
	case ctx.Err() != nil:
		return interrupted(ctx), nil
	default:
		return failed(files.Explain(err, "cannot "+string(f.Op)+" "+files.Quote(f.Path))), nil
	}
}

// finish records an outcome. Work without one would keep its session awake for good, so it
// tries until the runner stops; the next runner would then report the work lost.
func (r *runner) finish(key string, o wire.Outcome, download *files.Download) {
	o.Message, o.Reply = string(r.secrets.Hide([]byte(o.Message))), r.secrets.Hide(o.Reply)
	var note []byte
	if download != nil {
		note, _ = json.Marshal(download) // It holds only strings and numbers.
	}
	for {
		err := r.journal.Finish(r.ctx, key, o, note)
		switch {
		case err == nil:
			return
		case errors.Is(err, journal.ErrNoRoom) && (o.File != nil || o.Reply != nil || o.Table != nil):
			o, note = failed(wire.Failf("disk_full", "%v; remove some files, or ask for less", err)), nil
			continue
		case errors.Is(err, journal.ErrNoRoom) && o.Code != nil && o.Code.Lighten():
			continue
		case r.ctx.Err() != nil:
			return
		}
		r.log.Error().Err(err).Str("key", key).Msg("cannot record an outcome")
		await.Sleep(r.ctx, time.Second)
	}
}

func failed(f *wire.Failure) wire.Outcome {
	return wire.Outcome{Outcome: wire.Failed, Reason: f.Reason, Message: f.Message}
}

// interrupted is the outcome of work whose context ended before it did.
func interrupted(ctx context.Context) wire.Outcome {
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errCancelled):
		return wire.Outcome{Outcome: wire.Cancelled, Message: "the work was cancelled"}
	case errors.Is(cause, errTimeout):
		return wire.Outcome{Outcome: wire.Timeout, Message: cause.Error()}
	default:
		return wire.Outcome{Outcome: wire.Lost, Reason: "sandbox_stopped", Message: "the sandbox stopped before the work ended"}
	}
}
