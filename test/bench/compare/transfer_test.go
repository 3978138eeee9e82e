//go:build linux && cluster

package compare

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/bench/report"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

// transfer moves text between a file here and one in a pod, beside the real kubectl.
func transfer(r *rig) {
	const mib, workspace = 32, "/sandbox/workspace/"
	sessions, pods := r.awake(1)
	session, pod := sessions[0], pods[0]
	random := make([]byte, mib<<20/4*3)
	_, _ = rand.Read(random) // never fails
	text := base64.StdEncoding.AppendEncode(nil, random)
	source, copied := filepath.Join(r.TempDir(), "source"), filepath.Join(r.TempDir(), "copy")
	require.NoError(r, os.WriteFile(source, text, 0o644))

	kubectl := func(stdout io.Writer, verb string, args ...string) error {
		var stderr strings.Builder
		cmd := exec.CommandContext(r.Context(), cluster.Kubectl(),
			append([]string{verb, "--kubeconfig", harness.Kubeconfig(r), "-n", r.namespace.Name, "-c", "sandbox"}, args...)...)
		cmd.Stdout, cmd.Stderr = stdout, &stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("kubectl %s: %w: %s", verb, err, &stderr)
		}
		return nil
	}
	intoCopy := func(write func(io.Writer) error) func() error {
		return func() error {
			file, err := os.Create(copied)
			if err != nil {
				return err
			}
			return errors.Join(write(file), file.Close())
		}
	}
	compare := func(key, title string, fetches bool, ours, theirs func() error) {
		var rates [2]report.Samples
		rate := func(side int, run func() error) func(int) {
			return func(int) {
				rates[side] = append(rates[side], mib/timed(r.B, run).Seconds())
				if fetches {
					got, err := os.ReadFile(copied)
					require.NoError(r, errors.Join(err, os.Remove(copied)))
					require.True(r, bytes.Equal(text, got), "%s: the copy differs", key)
				}
			}
		}
		interleave(sized(5), rate(0, ours), rate(1, theirs))
		record(r.B, report.Row{Key: key, Title: title, Unit: "MiB/s", Lullwake: rates[0].Summary(), Baseline: rates[1].Summary()})
	}

	// The next two read what this one writes, which checks it.
	compare("file_write_ratio", "Writing a file, beside kubectl cp", false,
		func() error {
			return session.WriteFile(r.Context(), events.FileWrite{Path: "ours"}, bytes.NewReader(text))
		},
		func() error { return kubectl(nil, "cp", source, pod+":"+workspace+"theirs") })
	compare("file_read_ratio", "Reading a file, beside kubectl cp", true,
		intoCopy(func(to io.Writer) error {
			file, err := session.ReadFile(r.Context(), events.FileRead{Path: "ours"})
			if err != nil {
				return err
			}
			_, err = io.Copy(to, file)
			return errors.Join(err, file.Close())
		}),
		func() error { return kubectl(nil, "cp", pod+":"+workspace+"theirs", copied) })
	compare("output_ratio", "A command's output, beside kubectl exec", true,
		intoCopy(func(to io.Writer) error {
			_, err := session.Exec(r.Context(), command("cat ours"), to, nil)
			return err
		}),
		intoCopy(func(to io.Writer) error { return kubectl(to, "exec", pod, "--", "cat", workspace+"theirs") }))
}
