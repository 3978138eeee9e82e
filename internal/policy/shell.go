package policy

import (
	"io"
	"runtime"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// These keep the parser and the walk, which both recurse, from taking the sandbox's memory.
const (
	// No event holds a longer line.
	maxLine      = 1 << 20
	maxFrames    = 4000
	maxTreeDepth = 2000
)

var errTooDeep = cannotJudge("a line that nests so deep")

// shallowReader fails once it is read from too deep in the stack. The parser has no limit of its
// own, but reads a little at a time.
type shallowReader struct {
	io.Reader
	tooDeep bool
}

func (r *shallowReader) Read(b []byte) (int, error) {
	if r.tooDeep = r.tooDeep || runtime.Callers(maxFrames, make([]uintptr, 1)) > 0; r.tooDeep {
		return 0, errTooDeep
	}
	return r.Reader.Read(b[:min(len(b), 256)])
}

// line judges every command in a shell line. sh may be bash or not, and the two read some lines
// differently, so both readings count.
func (j *judge) line(line string) error {
	j.depth++
	defer func() { j.depth-- }()
	isControl := func(r rune) bool { return r < ' ' && r != '\n' && r != '\t' }
	switch {
	case j.depth > maxNesting:
		return cannotJudge("shell lines that nest so deep")
	case len(line) > maxLine:
		return cannotJudge("so long a line")
	case j.strict && (strings.ContainsFunc(line, isControl) || strings.Contains(line, "\\\n")):
		return cannotJudge("a line with a control character, or one that is continued with a backslash")
	}
	parsed := false
	for _, language := range []syntax.LangVariant{syntax.LangPOSIX, syntax.LangBash} {
		source := &shallowReader{Reader: strings.NewReader(line)}
		file, err := syntax.NewParser(syntax.Variant(language), syntax.KeepComments(true)).Parse(source, "")
		if source.tooDeep {
			return errTooDeep
		}
		if err != nil {
			// A shell runs what comes before a syntax error.
			if j.strict || language == syntax.LangBash && !parsed {
				return cannotJudge("a line that it cannot parse: %.200v", err)
			}
			continue
		}
		parsed = true
		if err := j.walk(file, line); err != nil {
			return err
		}
	}
	return nil
}

func (j *judge) walk(file *syntax.File, line string) (err error) {
	depth := 0
	syntax.Walk(file, func(n syntax.Node) bool {
		switch {
		case err != nil:
		case n == nil:
			depth--
		case depth == maxTreeDepth:
			err = errTooDeep
		default:
			depth++
			err = j.node(n, line)
		}
		return err == nil
	})
	return err
}

func (j *judge) node(n syntax.Node, line string) error {
	if call, ok := n.(*syntax.CallExpr); ok && len(call.Args) > 0 {
		words := make([]word, len(call.Args))
		for i, arg := range call.Args {
			words[i] = wordOf(arg)
		}
		return j.command(words, true)
	}
	if !j.strict {
		return nil
	}
	source := line[min(int(n.Pos().Offset()), len(line)):]
	source = source[:min(len(source), max(0, int(n.End().Offset())-int(n.Pos().Offset())))]
	plain := false
	switch n := n.(type) {
	case *syntax.File, *syntax.Stmt, *syntax.CallExpr, *syntax.BinaryCmd, *syntax.Subshell, *syntax.Block,
		*syntax.IfClause, *syntax.WhileClause, *syntax.ForClause, *syntax.Word, *syntax.Lit:
		plain = true
	case *syntax.SglQuoted:
		plain = !n.Dollar
	case *syntax.DblQuoted:
		plain = !n.Dollar
	case *syntax.CmdSubst:
		plain = strings.HasPrefix(source, "$(")
	case *syntax.ParamExp:
		plain = n.Param != nil && (source == "$"+n.Param.Value || source == "${"+n.Param.Value+"}")
	case *syntax.WordIter:
		return j.variable(n.Name.Value)
	case *syntax.Assign:
		if n.Name != nil && n.Index == nil {
			return j.variable(n.Name.Value)
		}
	case *syntax.Redirect:
		plain = j.mayRedirect(n)
	}
	if !plain {
		return cannotJudge("%.100q", source)
	}
	return nil
}

// mayRedirect lets the shell open files only where the file tools could open any.
func (j *judge) mayRedirect(r *syntax.Redirect) bool {
	target := wordOf(r.Word)
	harmless := target == word{"/dev/null", true}
	switch r.Op {
	case syntax.DplIn, syntax.DplOut:
		return target.known && strings.Trim(target.text, "0123456789-") == ""
	case syntax.RdrIn:
		return harmless || !j.Read.restricts()
	case syntax.RdrOut, syntax.AppOut:
		return harmless || !j.Write.restricts()
	default:
		return false
	}
}

// wordOf takes the quotes off a word, if that is all that the shell would do to it.
func wordOf(w *syntax.Word) word {
	var text strings.Builder
	for _, part := range w.Parts {
		switch part := part.(type) {
		case *syntax.Lit:
			if lit := w.Lit(); strings.ContainsAny(part.Value, "*?[{") && lit != "[" && lit != "{}" || text.Len() == 0 && strings.HasPrefix(part.Value, "~") {
				return word{}
			}
			unescape(&text, part.Value, "")
		case *syntax.SglQuoted:
			if part.Dollar && strings.Contains(part.Value, `\`) {
				return word{}
			}
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			for _, inner := range part.Parts {
				lit, ok := inner.(*syntax.Lit)
				if !ok {
					return word{}
				}
				unescape(&text, lit.Value, "$`\"\\")
			}
		default:
			return word{}
		}
	}
	return word{text.String(), true}
}

// unescape drops each backslash that quotes a character: one of only, if that is given.
func unescape(out *strings.Builder, s, only string) {
	for i := 0; i < len(s); i++ {
		if s[i] == '\\' && i+1 < len(s) && (only == "" || strings.IndexByte(only, s[i+1]) >= 0) {
			i++
		}
		out.WriteByte(s[i])
	}
}
