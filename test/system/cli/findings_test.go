package cli_test

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/internal/doctor"
	"github.com/lullwake/lullwake/test/harness"
)

// operatorOf is a user who has no session.
func operatorOf(t *testing.T, stack *harness.Stack) *user {
	harness.Binary(t, "lullwake")
	ctx, cancel := context.WithTimeout(t.Context(), 5*harness.Patience)
	t.Cleanup(cancel)
	return &user{T: t, ctx: ctx, stack: stack, dir: t.TempDir()}
}

func (u *user) file(name, text string) string {
	u.write(name, text, 0o600)
	return u.path(name)
}

// A patient is what doctor is run on, with these arguments.
type patient struct {
	*user
	args []string
}

func (p patient) with(args ...string) patient { return patient{p.user, slices.Concat(p.args, args)} }

// examine returns a line for each finding, like "fail nats stream X: message | fix".
func (p patient) examine(timeout string) string {
	p.Helper()
	r := p.command(slices.Concat([]string{"doctor", "-o", "json", "--timeout", timeout}, p.args)...)
	_ = r.Run() // The exit code is checked below.
	require.Empty(p, r.stderr.String())
	var text strings.Builder
	code := 0
	for _, f := range decode[[]struct {
		Part string
		doctor.Finding
	}](p, r.stdout.String()) {
		require.Equal(p, f.Status != doctor.OK, f.Fix != "", "all but a pass has a fix: %+v", f)
		if f.Status == doctor.Fail {
			code = 1
		}
		words := strings.Fields(strings.Join([]string{string(f.Status), f.Part, f.Check, f.Subject + ":", f.Message, "|", f.Fix}, " "))
		text.WriteString(strings.ReplaceAll(strings.Join(words, " "), " :", ":") + "\n")
	}
	require.Equal(p, code, r.ProcessState.ExitCode(), text.String())
	return text.String()
}

// finds waits for one report in which each pattern starts a line. Some failures take the
// whole timeout to show, so that is short, and a slow machine needs another try.
func (p patient) finds(patterns ...string) string {
	p.Helper()
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(200 * time.Millisecond) {
		report := p.examine("1s")
		lacking := slices.DeleteFunc(slices.Clone(patterns), func(pattern string) bool {
			return regexp.MustCompile("(?m)^" + pattern).MatchString(report)
		})
		if len(lacking) == 0 {
			return report
		}
		require.True(p, time.Now().Before(deadline), "doctor never found\n%s\nin\n%s", strings.Join(lacking, "\n"), report)
	}
}

func (p patient) isWell() string {
	p.Helper()
	report := p.examine("60s")
	require.NotRegexp(p, "(?m)^(warn|fail) ", strings.Replace(report, "warn nats fsync: it is not known", "", 1))
	return report
}
