package policy

import (
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/lullwake/lullwake/internal/filename"
)

// Place is an absolute path as it was named, and where it leads once symlinks are followed.
type Place struct{ Named, Real string }

// Join returns the place of an entry in a folder, without following it.
func (p Place) Join(name string) Place {
	return Place{path.Join(p.Named, name), unmounted(path.Join(p.Real, name))}
}

// secondPath is a folder that this process also finds at another path, which no symlink tells of.
var secondPath struct{ folder, at string }

// NoteMount makes the rules for a folder hold at the path where it is mounted too, and the other
// way round. Call it before any path is judged.
func NoteMount(folder, at string) { secondPath.folder, secondPath.at = folder, at }

func unmounted(name string) string {
	if rest, under := strings.CutPrefix(name+"/", secondPath.at+"/"); under && secondPath.at != "" {
		return path.Join(secondPath.folder, rest)
	}
	return name
}

// RealPath follows the symlinks in an absolute path as the kernel does, but goes on past what
// does not exist. planned holds the targets of links that are yet to be made, by their real paths.
// After too many links it returns the one that it gave up at.
func RealPath(name string, planned map[string]string) string {
	const maxLinks = 64 // more than a kernel follows
	resolved, rest := "/", segments(name)
	for links := 0; len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		target, isPlanned := planned[unmounted(next)]
		if !isPlanned {
			target, _ = os.Readlink(next)
		}
		if target == "" {
			resolved = next
			continue
		}
		if links++; links > maxLinks {
			return unmounted(next)
		}
		if path.IsAbs(target) {
			resolved = "/"
		}
		rest = append(segments(target), rest...)
	}
	return unmounted(resolved)
}

func segments(name string) []string {
	return slices.DeleteFunc(strings.Split(name, "/"), func(s string) bool { return s == "" || s == "." })
}

const (
	anyDepth  = "**"
	wildcards = `*?[\`
)

func validatePath(pattern string) error {
	if strings.HasPrefix(pattern, "~") || strings.HasPrefix(pattern, "$") {
		return errors.New("is not expanded: give a path that is absolute, or relative to the workspace")
	}
	for _, s := range segments(filename.Bytes(pattern)) {
		if _, err := path.Match(s, ""); err != nil || s == ".." || s != anyDepth && strings.Contains(s, anyDepth) {
			return errors.New("is not a path pattern: it may have *, ? and [a-z] in a name, ** as a whole name, and no .. in it")
		}
	}
	return nil
}

// glob is an absolute pattern, name by name.
type glob []string

var quoteWildcards = strings.NewReplacer(`*`, `\*`, `?`, `\?`, `[`, `\[`, `\`, `\\`)

func newGlob(folder string, rest []string) glob {
	return append(segments(quoteWildcards.Replace(folder)), rest...)
}

// follow reports whether g matches name or a folder above it. If not, reached[n] says whether
// the first n names of g match it.
func (g glob) follow(name string, fold bool) (covers bool, reached []bool) {
	reached = make([]bool, len(g)+1)
	reached[0] = true
	for names := segments(name); ; names = names[1:] {
		for n, pattern := range g {
			reached[n+1] = reached[n+1] || reached[n] && pattern == anyDepth
		}
		if reached[len(g)] || len(names) == 0 {
			return reached[len(g)], reached
		}
		for n := len(g); n > 0; n-- {
			if g[n-1] != anyDepth {
				reached[n] = reached[n-1] && matchName(g[n-1], names[0], fold)
			}
		}
		reached[0] = false
	}
}

func matchName(pattern, name string, fold bool) bool {
	if fold {
		pattern, name = strings.ToLower(pattern), strings.ToLower(name)
	}
	matches, _ := path.Match(pattern, name) // Validate has seen the pattern.
	return matches
}

// Paths is the rule for reads or for writes, as it applies to one workspace at one moment.
type Paths struct {
	tool, workspace string
	rule            Rule
	allow           map[string]glob
	// deny holds each pattern as it is written, and with the symlinks at its start followed.
	deny map[string][]glob
}

// Reads returns the rule for reading files. It is nil if it allows everything.
func (p Policy) Reads(workspace string) *Paths { return newPaths("read", p.Read, workspace) }

// Writes is like Reads, for writing and removing.
func (p Policy) Writes(workspace string) *Paths { return newPaths("write", p.Write, workspace) }

// CheckUpload says why no file at all may be written, if none may. An upload has no path yet.
func (p Policy) CheckUpload() error {
	return Rule{Off: p.Write.Off}.judge("write", "writing a file", nil, nil)
}

func newPaths(tool string, r Rule, workspace string) *Paths {
	if !r.restricts() {
		return nil
	}
	p := &Paths{tool: tool, workspace: RealPath(workspace, nil), rule: r, allow: map[string]glob{}, deny: map[string][]glob{}}
	base := func(pattern, workspace string) string {
		if path.IsAbs(pattern) {
			return "/"
		}
		return workspace
	}
	// Symlinks in these are not followed, or one could be made to allow anything.
	for _, pattern := range r.Allow {
		p.allow[pattern] = newGlob(base(pattern, p.workspace), segments(unmounted(filename.Bytes(pattern))))
	}
	for _, pattern := range r.Deny {
		folder, rest := base(pattern, workspace), segments(filename.Bytes(pattern))
		named, resolved := newGlob(folder, rest), newGlob(base(pattern, p.workspace), rest)
		for ; len(rest) > 0 && !strings.ContainsAny(rest[0], wildcards); rest = rest[1:] {
			folder = path.Join(folder, rest[0])
		}
		p.deny[pattern] = []glob{named, resolved, newGlob(RealPath(folder, nil), rest)}
	}
	return p
}

// denies reports whether a deny pattern covers a place, or gets as far into itself there as partly accepts.
func (p *Paths) denies(pattern string, at Place, partly func(matched glob) bool) bool {
	for _, g := range p.deny[pattern] {
		for _, name := range slices.Compact([]string{at.Named, at.Real}) {
			// A Mac's file system takes a name in any case.
			covers, reached := g.follow(name, runtime.GOOS == "darwin")
			for n := 1; n < len(reached) && partly != nil; n++ {
				covers = covers || reached[n] && partly(g[:n])
			}
			if covers {
				return true
			}
		}
	}
	return false
}

func (p *Paths) check(what string, at Place, partly func(glob) bool) error {
	if p == nil {
		return nil
	}
	subject := fmt.Sprintf("%s %.500q", what, filename.Spell(strings.TrimPrefix(at.Real, p.workspace+"/")))
	return p.rule.judge(p.tool, subject,
		func(pattern string) bool { return p.denies(pattern, at, partly) },
		func(pattern string) bool { covers, _ := p.allow[pattern].follow(at.Real, false); return covers })
}

// Check says why a place is denied, if it is.
func (p *Paths) Check(at Place) error { return p.check("the path", at, nil) }

// CheckLink is Check for making a symlink, which must not stand in for a folder that a deny
// pattern names: it would put what it leads to at a denied path.
func (p *Paths) CheckLink(at Place) error {
	return p.check("a symlink at", at, func(matched glob) bool { return matched[len(matched)-1] != anyDepth })
}

// MayDenyBelow reports whether anything in an allowed folder could be denied.
func (p *Paths) MayDenyBelow(at Place) bool {
	return p != nil && slices.ContainsFunc(p.rule.Deny, func(pattern string) bool {
		return at.Real == "/" || p.denies(pattern, at, func(glob) bool { return true })
	})
}
