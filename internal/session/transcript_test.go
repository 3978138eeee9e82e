package session_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/session/record"
)

var update = flag.Bool("update", false, "rewrite the transcripts with what the code does now")

// TestTranscripts plays each file in testdata. A line is a command, and the indented lines after it
// are what followed, so a change of behaviour shows as a diff.
func TestTranscripts(t *testing.T) { playAll(t, "testdata/*.txt", play) }

func playAll(t *testing.T, pattern string, play func(t *testing.T, script string) string) {
	t.Parallel()
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			require.NoError(t, err)
			got := play(t, string(want))
			if *update {
				require.NoError(t, os.WriteFile(path, []byte(got), 0o600))
				return
			}
			require.Equal(t, string(want), got)
		})
	}
}

func parseCatalog(t require.TestingT, text string) *catalog.Catalog {
	tenants, err := catalog.Parse([]byte(text), catalog.DefaultProfile())
	require.NoError(t, err)
	return tenants
}

type player struct {
	t *testing.T
	*world
	// played are the commands since the world was made, and heard what the latest has led to.
	played, heard []string
	shown         noteKind
	// awaiting is the start of a line, shown or not, that is yet to come.
	awaiting string
	// crashIn, if positive, counts down the writes until the worker dies. lastWrite is the one that it dies after.
	crashIn   int
	lastWrite string
}

func newPlayer(t *testing.T) *player {
	p := &player{t: t, world: newWorld(parseCatalog(t, "{}"))}
	p.tell = func(n note) {
		kind, text := n.kind, n.String()
		if strings.HasPrefix(text, p.awaiting) {
			p.awaiting = ""
		}
		if kind <= p.shown {
			p.heard = append(p.heard, text)
		}
		if kind != planned && p.crashIn > 0 {
			if p.crashIn--; p.crashIn == 0 {
				p.lastWrite = text
			}
		}
	}
	return p
}

func play(t *testing.T, script string) string {
	var out strings.Builder
	p := newPlayer(t)
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, "  ") {
			continue
		}
		out.WriteString(line)
		switch line = strings.TrimSpace(line); {
		case line == "---":
			p = newPlayer(t)
		case line != "" && line[0] != '#':
			for _, heard := range p.play(line) {
				out.WriteString("  " + strings.TrimSpace(heard) + "\n")
			}
		}
	}
	return out.String()
}

// play does a line's commands all at once, and returns what follows before time has to pass.
func (p *player) play(line string) []string {
	p.heard = nil
	switch verb, rest, _ := strings.Cut(line, " "); verb {
	case "crash-at-each-write":
		return p.crashAtEachWrite(rest)
	case "given":
		p.play(rest)
		return nil
	case "times":
		count, rest, _ := strings.Cut(rest, " ")
		for i := range must(strconv.Atoi(count)) {
			p.play(strings.ReplaceAll(rest, "$", strconv.Itoa(i+1)))
		}
		return p.heard
	}
	p.played = append(p.played, line)
	for command := range strings.SplitSeq(line, " & ") {
		p.command(command)
	}
	p.run()
	require.Empty(p.t, p.violation, "%s\n%s", line, strings.Join(p.heard, "\n"))
	return p.heard
}

func (p *player) command(command string) {
	switch verb, rest, _ := strings.Cut(command, " "); verb {
	case "profiles":
		p.catalog = parseCatalog(p.t, "profiles: "+rest)
	case "tenants":
		p.catalog = parseCatalog(p.t, "tenants: "+rest)
	case "catalog":
		p.catalog = parseCatalog(p.t, rest)
	case "show":
		p.shown = map[string]noteKind{"results": seen, "writes": written, "tasks": planned}[rest]
	case "status":
		p.showStatus(strings.Fields(rest))
	case "usage":
		p.showUsage(rest)
	case "run":
		p.run()
	case "until":
		for p.awaiting = rest; p.awaiting != ""; {
			require.True(p.t, p.proceed(), "there is no %s", rest)
		}
	case "skip":
		p.now = p.now.Add(must(time.ParseDuration(rest)))
	case "wait":
		for end := p.now.Add(must(time.ParseDuration(rest))); p.now.Before(end); {
			p.run()
			p.now = record.Earliest(p.nextTimer(), end)
		}
	default:
		p.do(verb, rest)
	}
}

func (p *player) run() {
	for i := 0; p.proceed(); i++ {
		require.Less(p.t, i, patience, "the session never comes to rest")
		if a := p.awaited(); a != nil && p.crashIn == 0 && p.lastWrite != "" {
			p.giveUp(a, true)
			p.crashIn = -1
		}
	}
}

// crashAtEachWrite plays the story so far again for each write that a line leads to, and has the
// worker die just after that write. Runs that look alike to users are shown as one.
func (p *player) crashAtEachWrite(line string) (lines []string) {
	var outcomes []string
	writes := map[string]int{}
	for n := 1; ; n++ {
		again := newPlayer(p.t)
		for _, earlier := range p.played {
			again.play(earlier)
		}
		again.crashIn = n
		heard := again.play(line)
		if again.lastWrite == "" {
			break
		}
		outcome := strings.Join(heard, "; ")
		if writes[outcome]++; writes[outcome] == 1 {
			outcomes = append(outcomes, outcome)
		}
	}
	for _, outcome := range outcomes {
		lines = append(lines, fmt.Sprintf("after %d of them: %s", writes[outcome], outcome))
	}
	p.play(line)
	return lines
}

// showStatus shows fields of the status that users get.
func (p *player) showStatus(fields []string) {
	status, opened := p.record.Status(address)
	if !opened {
		p.note(seen, "never opened, and has %d sandboxes", len(p.boxes))
		return
	}
	var values map[string]json.RawMessage
	require.NoError(p.t, json.Unmarshal(must(json.Marshal(status)), &values))
	values["sandboxes"], values["stored"] = must(json.Marshal(len(p.boxes))), must(json.Marshal(len(p.input.messages)))
	for _, field := range fields {
		p.note(seen, "%s: %s", field, cmp.Or(string(values[field]), "none"))
	}
}
