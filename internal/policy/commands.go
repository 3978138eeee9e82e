package policy

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// word is an argument. One that is not known until the shell expands it may become any number of any words.
type word struct {
	text  string
	known bool
}

var (
	shells = []string{"sh", "ash", "bash", "dash", "ksh", "zsh"}
	// wrappers run a command that starts somewhere among their arguments.
	wrappers = []string{
		"builtin", "busybox", "chroot", "command", "doas", "env", "exec", "find", "flock", "ionice", "nice", "nohup",
		"setsid", "stdbuf", "sudo", "time", "timeout", "watch", "xargs",
	}
)

const (
	// maxNesting bounds the shell lines within shell lines.
	maxNesting = 8
	// maxWork bounds the words that are looked at, since wrappers multiply them.
	maxWork = 2 << 20
)

// IsShell reports whether a program takes a line of sh after -c.
func IsShell(program string) bool { return slices.Contains(shells, path.Base(program)) }

func validateCommand(pattern string) error {
	if strings.ContainsAny(pattern, ";&|<>()`$'\"") {
		return errors.New("is not a command pattern: it is a program and its first arguments, with spaces between them and * for any text")
	}
	return nil
}

// CheckExec says why a command may not be run with these variables, if it may not. A line for
// sh -c is judged by the commands in it.
func (p Policy) CheckExec(argv []string, env map[string]string) error {
	switch {
	case !p.Exec.restricts():
		return nil
	case p.Exec.Off:
		return p.Exec.judge("exec", "running a command", nil, nil)
	}
	j := &judge{Policy: p, strict: len(p.Exec.Allow) > 0}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if err := j.variable(name); err != nil {
			return err
		}
	}
	return j.argv(argv)
}

// JudgesCommands reports whether there is any rule for them.
func (p Policy) JudgesCommands() bool { return p.Exec.restricts() }

// CheckOpenInput says why a command that is allowed may not keep its input open, if it may not. A
// shell that is fed lines one by one is a terminal in all but name.
func (p Policy) CheckOpenInput(argv []string) error {
	if p.Exec.restricts() && p.CheckTerminal() != nil && ReadsCommands(argv) {
		return errReadsCommands
	}
	return nil
}

var errReadsCommands = cannotJudge("what a shell reads from open input, unless tools.terminals allows that")

// ReadsCommands reports whether a command runs a shell that takes its commands from its input.
func ReadsCommands(argv []string) bool {
	return errors.Is((&judge{openInput: true}).argv(argv), errReadsCommands)
}

func (j *judge) argv(argv []string) error {
	if len(argv) == 3 && argv[0] == "sh" && argv[1] == "-c" {
		return j.line(argv[2])
	}
	words := make([]word, len(argv))
	for i, text := range argv {
		words[i] = word{text, true}
	}
	return j.command(words, true)
}

// judge applies the rule for commands.
type judge struct {
	Policy
	// strict says that there is an allow-list, and so that what cannot be judged is denied.
	strict bool
	// openInput has a shell denied that is given neither a line nor a script.
	openInput   bool
	depth, work int
}

func cannotJudge(format string, args ...any) error {
	return denyf("the command is denied: the profile's tools.exec cannot judge %s", fmt.Sprintf(format, args...))
}

// arithmetic are the variables whose new values bash evaluates, commands in subscripts included.
var arithmetic = []string{"OPTIND", "RANDOM", "SRANDOM", "HISTCMD"}

// variable refuses those that change which program a name means, or have it load other code.
func (j *judge) variable(name string) error {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	if j.strict && (slices.Contains([]string{"PATH", "ENV", "SHELLOPTS", "PS4"}, name) || slices.Contains(arithmetic, name) || slices.ContainsFunc([]string{"LD_", "DYLD_", "BASH"}, hasPrefix)) {
		return cannotJudge("a command for which %.100s is set", name)
	}
	return nil
}

// command judges a program and its arguments. One that is not direct may be what a wrapper runs,
// and is held only to the deny patterns.
func (j *judge) command(words []word, direct bool) error {
	if j.work += len(words); j.work > maxWork {
		return cannotJudge("so long a command")
	}
	if !words[0].known {
		if j.strict && (direct || len(j.Exec.Deny) > 0) {
			return cannotJudge("a program whose name the shell works out")
		}
		return nil
	}
	err := j.Exec.judge("exec", describe(words),
		func(pattern string) bool { return j.denies(strings.Fields(pattern), words) },
		func(pattern string) bool { return !direct || allows(strings.Fields(pattern), words) })
	if err != nil {
		return err
	}
	switch program := path.Base(words[0].text); {
	case program == "eval":
		return j.inner(words[1:])
	case j.openInput && (program == "." || program == "source") && len(words) > 1 && isOpenFile(words[1].text):
		return errReadsCommands
	case IsShell(program):
		isOption := func(w word) bool { return strings.HasPrefix(w.text, "-") }
		option := slices.IndexFunc(words, func(w word) bool {
			return isOption(w) && !strings.HasPrefix(w.text, "--") && strings.Contains(w.text, "c")
		})
		if rest := slices.DeleteFunc(slices.Clone(words[option+1:]), isOption); option > 0 && len(rest) > 0 {
			return j.inner(rest[:1])
		} else if j.openInput && !namesScript(words[1:]) {
			return errReadsCommands
		}
	case direct && slices.Contains(wrappers, program):
		for i := 1; i < len(words) && err == nil; i++ {
			err = j.command(words[i:], false)
		}
	}
	return err
}

// namesScript reports whether a shell's arguments give it a file to run.
func namesScript(args []word) bool {
	for i := 0; i < len(args); i++ {
		switch text := args[i].text; {
		case !args[i].known:
			return false
		case !strings.HasPrefix(text, "-") && !strings.HasPrefix(text, "+"):
			return !isOpenFile(text)
		case text == "--rcfile", text == "--init-file":
			i++
		case strings.HasPrefix(text, "--"):
		case strings.Contains(text, "s"):
			return false
		case strings.ContainsAny(text, "oO"):
			i++
		}
	}
	return false
}

// isOpenFile reports whether a path may be a name for standard input, as /dev/fd/0 is.
func isOpenFile(name string) bool {
	name = path.Clean(name)
	return strings.HasPrefix(name, "/dev/") || strings.HasPrefix(name, "/proc/")
}

// inner judges words that a shell joins and reads as a line.
func (j *judge) inner(words []word) error {
	if j.strict && slices.ContainsFunc(words, func(w word) bool { return !w.known }) {
		return cannotJudge("a line that the shell works out")
	}
	return j.line(join(words))
}

func join(words []word) string {
	texts := make([]string, len(words))
	for i, w := range words {
		if texts[i] = w.text; !w.known {
			texts[i] = "$_"
		}
	}
	return strings.Join(texts, " ")
}

func describe(words []word) string {
	return fmt.Sprintf("the command %.200q", join(words[:min(len(words), 8)]))
}

// allows reports whether a command starts with the words of a pattern.
func allows(pattern []string, words []word) bool {
	return len(words) >= len(pattern) && slices.EqualFunc(pattern, words[:len(pattern)], func(p string, w word) bool {
		// Or ./tools/* would allow ./tools/../any/program.
		climbs := p != w.text && p != "*" && slices.Contains(segments(w.text), "..")
		return w.known && !climbs && matchText(p, w.text)
	})
}

// denies is more eager than allows: the program may be in any folder, and other arguments may
// come between the pattern's.
func (j *judge) denies(pattern []string, words []word) bool {
	if !matchText(pattern[0], words[0].text) && !matchText(pattern[0], path.Base(words[0].text)) {
		return false
	}
	pattern = pattern[1:]
	for _, w := range words[1:] {
		if !w.known && j.strict {
			return true
		}
		if len(pattern) > 0 && w.known && matchText(pattern[0], w.text) {
			pattern = pattern[1:]
		}
	}
	return len(pattern) == 0
}

// matchText takes * for any text, slashes too.
func matchText(pattern, text string) bool {
	parts := strings.Split(pattern, "*")
	text, ok := strings.CutPrefix(text, parts[0])
	if len(parts) == 1 {
		return ok && text == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if ok {
			_, text, ok = strings.Cut(text, part)
		}
	}
	return ok && strings.HasSuffix(text, parts[len(parts)-1])
}
