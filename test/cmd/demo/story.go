package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/dev/connection"
	"github.com/lullwake/lullwake/pkg/events"
)

type demo struct{ lullwake, dir string }

func (d demo) story(ctx context.Context) error {
	fmt.Println("2. Run. The session's first event makes its sandbox.")
	if err := d.show(ctx, "hello from the sandbox\n", "exec", session, "--", "sh", "-c", "echo hello from the sandbox | tee note.txt"); err != nil {
		return err
	}

	fmt.Printf("\n3. Sleep. After %s with no work it suspends by itself: no process is left, only its files.\n", idleTimeout)
	asleep, err := d.await(ctx, events.StateSuspended)
	if err != nil {
		return err
	}
	if err := d.show(ctx, string(events.StateSuspended), "ls"); err != nil {
		return err
	}

	fmt.Println("\n4. Wake. The next event resumes it, and the file is still there.")
	if err := d.show(ctx, "hello from the sandbox\n", "exec", session, "--", "cat", "note.txt"); err != nil {
		return err
	}

	fmt.Println("\n5. Close. The sandbox and its files are deleted.")
	if err := d.show(ctx, "closed", "close", session); err != nil {
		return err
	}
	closed, err := d.await(ctx, events.StateClosed)
	if err != nil {
		return err
	}
	if closed.Epoch <= asleep.Epoch {
		return fmt.Errorf("the session never got a new runner: its epoch went from %d to %d", asleep.Epoch, closed.Epoch)
	}
	if left, err := os.ReadDir(filepath.Join(d.dir, "local", "sandboxes")); err != nil {
		return err
	} else if len(left) > 0 {
		return fmt.Errorf("the sandbox %s is still there", left[0].Name())
	}

	fmt.Println("\n6. Each step was a CloudEvent on NATS. These are the changes of state.")
	return d.show(ctx, string(events.StateResuming), "events", session, "--kind", "state")
}

// show runs the CLI for the audience, and requires want in its output.
func (d demo) show(ctx context.Context, want string, args ...string) error {
	words := slices.Clone(args)
	for i, word := range words {
		if strings.Contains(word, " ") {
			words[i] = "'" + word + "'"
		}
	}
	fmt.Println("\n$ lullwake", strings.Join(words, " "))
	output, err := d.output(ctx, args...)
	fmt.Print(string(output))
	if err == nil && !strings.Contains(string(output), want) {
		return fmt.Errorf("lullwake %s did not print %q", args[0], want)
	}
	return err
}

func (d demo) await(ctx context.Context, state events.State) (status events.Status, err error) {
	for ; ; time.Sleep(200 * time.Millisecond) {
		output, err := d.output(ctx, "status", session, "-o", "json")
		if err == nil {
			err = json.Unmarshal(output, &status)
		}
		if err != nil {
			return status, fmt.Errorf("wait for the session to go from %s to %s: %w", status.State, state, err)
		}
		if status.State == state {
			return status, nil
		}
	}
}

func (d demo) output(ctx context.Context, args ...string) ([]byte, error) {
	output, err := d.command(ctx, args...).Output()
	if err != nil {
		err = fmt.Errorf("lullwake %s: %w", args[0], err)
	}
	return output, err
}

// command keeps the user's own settings from pointing the demo at a real installation.
func (d demo) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, d.lullwake, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "LULLWAKE_") })
	cmd.Env = append(cmd.Env, connection.DirVariable+"="+d.dir)
	cmd.Stderr = os.Stderr
	return cmd
}
