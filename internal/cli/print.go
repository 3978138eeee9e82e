package cli

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

// printable escapes whatever a terminal would act on, or use to reorder text.
func printable(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			b.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return b.String()
}

// printableLines is printable for text whose line breaks and indents mean something.
func printableLines(s string) string {
	lines := strings.Split(strings.ReplaceAll(s, "\r\n", "\n"), "\n")
	for i, line := range lines {
		lines[i] = printable(strings.ReplaceAll(line, "\t", "  "))
	}
	return strings.Join(lines, "\n")
}

// notef writes a message of our own to stderr.
func (a *app) notef(format string, args ...any) {
	fmt.Fprintf(a.stderr, "lullwake: %s\n", printableLines(strings.TrimSpace(fmt.Sprintf(format, args...))))
}

// printJSON writes one line. JSON's own escapes leave out DEL, the C1 controls and the
// bidirectional marks, so it adds them.
func (a *app) printJSON(v any) error {
	plain, err := events.Marshal(v)
	if err != nil {
		return err
	}
	var safe bytes.Buffer
	for _, r := range string(plain) {
		if unicode.IsGraphic(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err = fmt.Fprintln(a.stdout, &safe)
	return err
}

// show prints value as JSON if that was asked for, and otherwise text as a line.
func (a *app) show(value any, text string) error {
	if a.format == formatJSON {
		return a.printJSON(value)
	}
	_, err := fmt.Fprintln(a.stdout, text)
	return err
}

// table lines up the cells of rows, which end at tabs, with gap spaces between columns.
func table(gap int, rows []string) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, gap, ' ', 0)
	fmt.Fprint(w, strings.Join(rows, "\n"))
	_ = w.Flush() // A builder takes every write.
	return text.String()
}

// A report is the JSON form of a piece of work, with its result if it was waited for.
type report struct {
	Session string `json:"session"`
	Source  string `json:"source"`
	ID      string `json:"id"`
	*events.Result
}

func (s session) report(work *client.Work, result *events.Result) report {
	return report{Session: s.name, Source: work.Source(), ID: work.ID(), Result: result}
}

// summary is a result in one line, without its output or content.
func summary(r events.Result) string {
	text := string(r.Outcome) + unlessEmpty(" (%s)", r.Reason)
	if r.ExitCode != nil {
		text += fmt.Sprintf(", exit code %d", *r.ExitCode)
	}
	if r.Processes != nil {
		text += fmt.Sprintf(", %d running", len(r.Processes))
	}
	return printable(text + unlessEmpty(": %s", r.Message) + unlessEmpty(", reply %.200s", string(r.Reply)))
}

func unlessEmpty(format, text string) string {
	if text == "" {
		return ""
	}
	return fmt.Sprintf(format, text)
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

func isFancyTerminal(stream any) bool { return isTerminal(stream) && os.Getenv("TERM") != "dumb" }

func stateColour(state events.State) int {
	const red, green, yellow, blue, plain, grey = 31, 32, 33, 34, 39, 90
	switch {
	case !slices.Contains(events.States(), state):
		return plain
	case state == events.StateFailed:
		return red
	case state.TakesWork():
		return green
	case state.Passes():
		return yellow
	case state.Ends():
		return grey
	}
	return blue
}

// paint colours a state. It adds as many bytes to any other word, so that columns stay aligned.
func (a *app) paint(state events.State) string {
	return a.colour(stateColour(state), printable(string(state)))
}

func (a *app) colour(code int, text string) string {
	if !isFancyTerminal(a.stdout) || os.Getenv("NO_COLOR") != "" {
		return text
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", code, text)
}
