package mcp

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

// A transcript is what one call has read of a command.
type transcript struct {
	work           *client.Work
	stdout, stderr *capture
	result         *client.Result // nil until the command has ended
	expired        bool
}

func (t *transcript) rest() client.Output {
	return client.Output{Stdout: t.stdout, Stderr: t.stderr, StdoutOffset: t.stdout.end, StderrOffset: t.stderr.end}
}

var errPageFull = errors.New("the page is full")

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// peek reads a page. Of a command that has ended it reads no further, since the result says how much is left.
func (t *transcript) peek(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ended, err := t.work.Peek(ctx, client.Output{})
	if err != nil {
		return err
	}
	untilFull := func(c *capture) writerFunc {
		return func(p []byte) (int, error) {
			n, err := c.Write(p)
			if ended != nil && t.stdout.hasPageOf(ended.StdoutBytes) && t.stderr.hasPageOf(ended.StderrBytes) {
				err = errPageFull
			}
			return n, err
		}
	}
	out := t.rest()
	out.Stdout, out.Stderr = untilFull(t.stdout), untilFull(t.stderr)
	if t.result, err = t.work.Peek(ctx, out); !errors.Is(err, errPageFull) {
		return t.unlessExpired(err)
	}
	t.result, t.expired = ended, errors.Is(err, client.ErrOutputExpired)
	t.stdout.end, t.stderr.end = max(t.stdout.end, ended.StdoutBytes), max(t.stderr.end, ended.StderrBytes)
	return nil
}

// follow reads until the command or ctx ends, and the latter is no error.
func (t *transcript) follow(ctx context.Context) error {
	result, err := t.work.Stream(ctx, t.rest())
	if result.Outcome != "" {
		t.result = &result
	} else if ctx.Err() != nil {
		return nil
	}
	return t.unlessExpired(err)
}

func (t *transcript) unlessExpired(err error) error {
	if errors.Is(err, client.ErrOutputExpired) {
		t.expired = true
		return nil
	}
	return err
}

func (t *transcript) report() commandResult {
	r := commandResult{ID: t.work.ID(), Outcome: unfinished}
	var stdout, stderr []passage
	stdout, r.StdoutOffset = t.stdout.passages(r.ID)
	stderr, r.StderrOffset = t.stderr.passages(r.ID)
	r.Stdout, r.Stderr = joined(stdout), joined(stderr)
	var mixed bool
	if r.inOrder, mixed = interleave(append(stdout, stderr...)); mixed {
		r.Output = r.inOrder
	}
	var notes []string
	if t.result == nil {
		notes = append(notes, fmt.Sprintf("For more, call output with id %q, stdout_offset %d and stderr_offset %d.", r.ID, r.StdoutOffset, r.StderrOffset))
	} else {
		r.Outcome, r.ExitCode = string(t.result.Outcome), t.result.ExitCode
		if plainExit := t.result.Outcome == events.OutcomeFailed && t.result.Reason == ""; !plainExit && t.result.Err() != nil {
			notes = append(notes, explain(t.result.Err()).Error())
		}
		if r.Shell = shellOf(t.result.Result); r.Shell == "sh" {
			notes = append(notes, "The shell was sh, not bash.")
		}
		if t.result.OverCap() {
			notes = append(notes, "The output went over the operator's limit, and the rest was not stored. Redirect such output to a file.")
			notes = append(notes, lastWords("stdout", t.result.Stdout, r.Stdout)...)
			notes = append(notes, lastWords("stderr", t.result.Stderr, r.Stderr)...)
		}
	}
	if t.expired {
		notes = append(notes, "Some of the output is no longer stored.")
	}
	r.Note = strings.Join(notes, "\n")
	return r
}

// shellOf is empty if no shell is known to have started.
func shellOf(result events.Result) string {
	switch {
	case result.Bash:
		return "bash"
	case result.ExitCode != nil && !result.ContextEnded && (result.Reason == "" || result.Signal != ""):
		return "sh"
	}
	return ""
}

// lastWords gives the true end of a stream, which a result has even past the cap, unless that is shown already.
func lastWords(stream string, tail *string, shown string) []string {
	const size = 2 << 10
	if tail == nil {
		return nil
	}
	end := strings.ToValidUTF8(string(last([]byte(*tail), size)), "")
	if strings.HasSuffix(shown, end) {
		return nil
	}
	return []string{"[the end of " + stream + "]", strings.TrimSuffix(end, "\n")}
}
