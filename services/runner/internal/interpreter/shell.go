package interpreter

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// Shell is bash, or any sh. It is interactive, because such a shell outlives errors, and leaves all
// loops and functions at an interrupt. Its prompts go nowhere, and each run gets the real streams
// back from descriptors 7 and 8.
type Shell struct{ Bash bool }

func (s Shell) Program() (argv []string, env map[string]string) {
	if s.Bash {
		return []string{"bash", "--norc", "--noediting", "-O", "extglob", "+H", "+o", "history", "+m", "-i"}, nil
	}
	return []string{"sh", "+m", "-i"}, nil
}

// onError has a failure under set -e end the run, and not the shell.
const onError = `__lullwake_failed=$?; if [[ $- == *e* && $BASH_SUBSHELL == 0 ]]; then \set +e; \kill -URG $$; else \unset __lullwake_failed; fi`

// opening traps SIGURG, because a shell lets SIGINT pass if the program that it waits for handles that.
func (s Shell) opening() string {
	line := `exec 7>&1 8>&2 >/dev/null 2>&1; unset HISTFILE; trap '\kill -INT $$' URG; trap '\exit 143' TERM; `
	if s.Bash {
		line += `set -E; trap ` + quote(`{ `+onError+`; } 2>/dev/null`) + ` ERR; `
	}
	return line + "echo ready >&0\n"
}

func (s Shell) request(r Request) string {
	var line strings.Builder
	line.WriteString(`\unset __lullwake_failed; \command echo started >&0; `)
	for _, pair := range assignments(r.Env) {
		line.WriteString(`\export ` + pair + "; ")
	}
	if r.Dir != "" {
		line.WriteString(`\command cd -- ` + quote(r.Dir) + " 2>&8 && ")
	}
	line.WriteString(strings.Join(assignments(r.RunEnv), " "))
	if s.Bash {
		// In a file that it reads, bash does not announce jobs. The braces have an error end all of the code.
		line.WriteString(` \command . /dev/fd/9 9<<<` + quote(`{ :; `+r.Code+"\n\n}"))
	} else {
		line.WriteString(` \command eval ` + quote(r.Code))
	}
	return line.String() + " </dev/null >&7 2>&8 7>&- 8>&-\n"
}

// askDone has no quotes, so that what is left of one that is cut does no harm.
func (Shell) askDone(mark int64) string {
	return fmt.Sprintf("\\command echo done %d ${__lullwake_failed-$?} >&0; \\set +e\n", mark)
}

func (Shell) interrupt(pid int) {
	_, _ = syscall.Kill(pid, syscall.SIGURG), syscall.Kill(-pid, syscall.SIGINT)
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func assignments(env map[string]string) (pairs []string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if variableName.MatchString(name) {
			pairs = append(pairs, name+"="+quote(env[name]))
		}
	}
	return pairs
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
