package files

import (
	"context"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/lullwake/lullwake/internal/wire"
)

// maxEdit is the largest file that an edit takes into memory.
const maxEdit = 16 << 20

func (w *Workspace) edit(ctx context.Context, path string, f wire.File) (*wire.FileOutcome, error) {
	done, err := w.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	text, err := readWhole(path, min(maxEdit, f.MaxSize))
	if err != nil {
		return nil, err
	}
	if text, err = replaceOnce(text, f.Old, f.New); err != nil {
		return nil, err
	}
	if int64(len(text)) > f.MaxSize {
		return nil, tooLarge(f.MaxSize)
	}
	return w.replace(ctx, path, io.NewSectionReader(strings.NewReader(text), 0, int64(len(text))), nil, wire.File{})
}

// readWhole reads to the end, since the size that a file in /proc or /sys claims is not its own.
func readWhole(path string, limit int64) (string, error) {
	file, info, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info.Size() > limit {
		return "", tooLarge(limit)
	}
	var text strings.Builder
	text.Grow(int(info.Size()))
	n, err := io.Copy(&text, io.LimitReader(file, limit+1))
	if n > limit {
		return "", tooLarge(limit)
	}
	return text.String(), err
}

// replaceOnce takes a plain line break in old and replacement for CRLF where the file has that.
// If either holds a CR, their sender knows about line endings, and both count as they are.
func replaceOnce(text, old, replacement string) (string, error) {
	if strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
		return "", wire.Failf("no_match", "the file is in UTF-16, and the old text in UTF-8; convert the file first, for example with iconv")
	}
	if crlf := strings.Count(text, "\r\n"); crlf > 0 && !strings.Contains(old+replacement, "\r") {
		if crlf == strings.Count(text, "\n") || !strings.Contains(text, old) {
			old, replacement = strings.ReplaceAll(old, "\n", "\r\n"), strings.ReplaceAll(replacement, "\n", "\r\n")
		}
	}
	at := strings.Index(text, old)
	switch {
	case at < 0:
		return "", wire.Failf("no_match", "the old text is not in the file%s", nearMiss(text, old))
	case at != strings.LastIndex(text, old):
		return "", wire.Failf("many_matches", "the old text is in the file more than once; include more of what surrounds it")
	}
	return text[:at] + replacement + text[at+len(old):], nil
}

var (
	sameEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	noSpace     = strings.NewReplacer(" ", "", "\t", "", "\r", "", "\n", "")
)

// nearMiss names a difference that a reader of the file cannot see.
func nearMiss(text, old string) string {
	matchesWith := func(r *strings.Replacer) bool {
		wanted := r.Replace(old)
		return wanted != "" && strings.Contains(r.Replace(text), wanted)
	}
	switch {
	case matchesWith(sameEndings):
		return ", except with other line endings (CR, LF or CRLF)"
	case matchesWith(noSpace):
		return ", except with other white space"
	case !utf8.ValidString(text):
		return ", which is not UTF-8: only its ASCII parts are sure to match"
	}
	return ""
}
