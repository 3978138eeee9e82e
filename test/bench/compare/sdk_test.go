//go:build linux && cluster

package compare

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/bench/report"
	"github.com/lullwake/lullwake/test/harness"
)

// An sdk is a program in testdata that makes calls and times them itself.
type sdk struct {
	*rig
	key, title string
	asks       *json.Encoder
	answers    *json.Decoder
}

// throughSDK measures one SDK beside the Go client and the CLI, on the same session.
func throughSDK(key, title string, argv func(b *testing.B, session string) []string) func(*testing.B, *installation) {
	return func(b *testing.B, in *installation) {
		if *through != "" || in.way == overExec {
			b.Skip("what an SDK adds does not depend on these")
		}
		s := &sdk{rig: newRig(b, in, stock{}, ""), key: key, title: title}
		s.gateway()
		s.start(argv(b, s.first.Address().Session))
		s.commands()
		s.largeFile()
		s.smallFiles()
		s.commandsAtOnce()
	}
}

func python(client string) func(*testing.B, string) []string {
	return func(b *testing.B, session string) []string {
		return []string{filepath.Join(harness.PythonBin(b, "tools"), "python3"), "testdata/sdk.py", session, client}
	}
}

func node(_ *testing.B, session string) []string {
	return []string{"node", "testdata/sdk.mjs", session}
}

func (s *sdk) start(argv []string) {
	cmd := exec.CommandContext(s.Context(), argv[0], argv[1:]...)
	cmd.Stderr = os.Stderr
	cmd.Env = append(harness.Environ(), "PYTHONPATH=../../../sdk/python/src", "LULLWAKE_URL="+s.HTTPURL, "LULLWAKE_TOKEN="+harness.TokenFor(s.tenant))
	stdin, err := cmd.StdinPipe()
	require.NoError(s, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(s, err)
	require.NoError(s, cmd.Start())
	s.Cleanup(func() { _ = cmd.Wait() }) // The context's end has killed it.
	s.asks, s.answers = json.NewEncoder(stdin), json.NewDecoder(stdout)
}

// call has the program do something so many times, and returns how long each took.
func (s *sdk) call(times int, name string, arguments ...any) (took report.Samples) {
	require.NoError(s, s.asks.Encode(append([]any{times, name}, arguments...)))
	require.NoError(s, s.answers.Decode(&took), "%s failed in %s", s.title, name)
	return took
}

func (s *sdk) timed(times int, run func() error) (took report.Samples) {
	for range times {
		took.Add(timed(s.B, run))
	}
	return took
}

// alternate gives both sides' times.
func alternate(rounds int, ours, theirs func(round int) report.Samples) (our, their report.Samples) {
	interleave(rounds,
		func(round int) { our = append(our, ours(round)...) },
		func(round int) { their = append(their, theirs(round)...) })
	return our, their
}

func (s *sdk) put(key, title string, row report.Row) {
	row.Key, row.Title = s.key+"_"+key, s.title+": "+title
	s.record(row)
}

func (s *sdk) commands() {
	const backToBack = 25
	s.call(backToBack, "echo")
	ours, theirs := alternate(runs(20),
		func(int) report.Samples { return s.call(backToBack, "echo") },
		func(int) report.Samples { return s.timed(backToBack, func() error { return s.echo(s.first) }) })
	var added report.Samples
	for _, took := range ours {
		added = append(added, took-theirs.Summary().P50)
	}
	s.put("added_ms", "what a command takes more", report.Row{
		Unit: "ms", Lullwake: added.Summary(), Target: report.Target{AtMost: 3}, Parts: []report.Row{timesOf("time", ours, theirs)},
	})
}

// copies writes a file or folder and reads it back, beside lullwake cp.
func (s *sdk) copies(create func(path string) error) (write, read report.Row) {
	t := s.transferOf(create)
	row := func(ours, theirs func() report.Samples, check func()) report.Row {
		side := func(run func() report.Samples) func(int) report.Samples {
			return func(int) report.Samples {
				defer check()
				syscall.Sync()
				return run()
			}
		}
		our, their := alternate(runs(5), side(ours), side(theirs))
		return t.rates(report.Row{}, our, their)
	}
	clearCopy := func() { must(s.B, s.first, command("rm -r copy")) }
	write = row(func() report.Samples { return s.call(1, "upload", t.source, "copy") },
		func() report.Samples { return s.timed(1, func() error { return s.write(s.first, t.source, "copy") }) }, clearCopy)
	s.call(1, "upload", t.source, "copy")
	read = row(func() report.Samples { return s.call(1, "download", "copy", t.copied) },
		func() report.Samples { return s.timed(1, func() error { return s.read(s.first, t.copied, "copy") }) }, t.checkCopy)
	clearCopy()
	return write, read
}

func (s *sdk) largeFile() {
	write, read := s.copies(randomFile(*fileKiB << 10))
	if *fileKiB == usualFileKiB {
		write.Target.AtLeast, read.Target.AtLeast = 0.8, 0.8
	}
	s.put("write_ratio", "writing a file", write)
	s.put("read_ratio", "reading a file", read)
}

func (s *sdk) smallFiles() {
	count, text := sized(1000), strings.Repeat("x", 1024)
	ours, theirs := alternate(runs(3),
		func(round int) report.Samples { return s.call(1, "write_each", fmt.Sprint("ours", round), count, text) },
		func(round int) report.Samples {
			return s.timed(1, func() (err error) {
				for n := 0; n < count && err == nil; n++ {
					err = s.first.WriteFile(s.Context(), events.FileWrite{Path: fmt.Sprintf("theirs%d/%d", round, n)}, strings.NewReader(text))
				}
				return err
			})
		})
	require.Equal(s, strconv.Itoa(count*len(text)), strings.TrimSpace(*must(s.B, s.first, command("cat ours0/* | wc -c")).Stdout))
	row := timesOf("", ours, theirs)
	write, read := s.copies(sourceTree(count))
	write.Parts[0].Key, read.Parts[0].Key = "folder_write", "folder_read"
	row.Parts = append(write.Parts, read.Parts...)
	s.put("small_files_ratio", fmt.Sprintf("%d small files, a call each", count), row)
}

func (s *sdk) commandsAtOnce() {
	count := sized(100)
	unqueued := func(int) error {
		request := command(line)
		request.Queue = new(false)
		result, err := do(s.B, s.first, request)
		if err != nil {
			return err
		}
		return checkAnswer(*result.Stdout)
	}
	ours, theirs := alternate(runs(9),
		func(int) report.Samples { return s.call(1, "together", count) },
		func(int) report.Samples { return s.timed(1, func() error { return atOnce(count, unqueued) }) })
	s.put("at_once_ratio", fmt.Sprintf("%d commands at once", count), timesOf("", ours, theirs))
}
