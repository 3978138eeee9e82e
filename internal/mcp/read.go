package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lullwake/lullwake/internal/textfile"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

const (
	pageSize = 32 << 10
	// firstWindow is the most that comes back in an event, without the object store.
	firstWindow = 128 << 10
	laterWindow = 4 << 20
	maxScanned  = 32 << 20
)

var readTool = sdk.Tool{
	Name:  "read",
	Title: "Read a file",
	Description: `Read a file in the sandbox. Text comes exactly as it is, in whole lines, up to 32 KiB at a time. ` +
		`A PNG, JPEG, GIF or WebP file comes as an image, made smaller if need be. Of any other binary file you get the size and type.`,
	Annotations: readOnly,
}

type readInput struct {
	target
	Path  string `json:"path" jsonschema:"Absolute, or relative to the workspace"`
	Line  uint32 `json:"line,omitempty" jsonschema:"The first line to return, counting from 1"`
	Lines uint32 `json:"lines,omitempty" jsonschema:"The most lines to return"`
}

type readResult struct {
	Size      int64  `json:"size" jsonschema:"Of the whole file, in bytes"`
	MediaType string `json:"media_type,omitempty" jsonschema:"Set if the file is not text"`
	Text      string `json:"text"`
	NextLine  int    `json:"next_line,omitempty" jsonschema:"The line to go on from, if there is more"`
	Note      string `json:"note,omitempty"`

	image []byte
}

func read(ctx context.Context, c *call, in readInput) (readResult, error) {
	file := &remoteFile{ctx: ctx, session: c.session, path: in.Path}
	if err := file.fetch(firstWindow); err != nil {
		return readResult{}, err
	}
	r, first := readResult{Size: file.size}, max(int(in.Line), 1)
	var err error
	switch mediaType := http.DetectContentType(file.window); {
	case strings.HasPrefix(mediaType, "text/plain; charset=utf-16"):
		err = r.takeLines(textfile.Reader(file), first, int(in.Lines))
		r.Note = strings.TrimSpace(r.Note + " The file is in UTF-16, which edit does not take and write does not keep.")
	case bytes.IndexByte(file.window, 0) < 0:
		err = r.takeLines(file, first, int(in.Lines))
	case !slices.Contains(imageTypes, mediaType):
		r.MediaType = mediaType
		r.Note = fmt.Sprintf("A binary file of %d bytes (%s). Look into it with bash, for example with od or base64.", r.Size, mediaType)
	default:
		r.MediaType = mediaType
		err = r.takeImage(ctx, maxImageSize, file.open)
	}
	return r, err
}

// takeLines fills a page with lines from the first on. A limit of zero is none.
func (r *readResult) takeLines(file io.Reader, first, limit int) error {
	lines := bufio.NewReaderSize(file, pageSize)
	for n, last := 1, 0; n < first; {
		line, err := lines.ReadSlice('\n')
		if len(line) > 0 {
			last = n
		}
		switch {
		case err == nil:
			n++
		case err == io.EOF:
			return fmt.Errorf("line %d is past the end of the file, which is on line %d", first, max(last, 1))
		case !errors.Is(err, bufio.ErrBufferFull):
			return err
		}
	}
	var page []byte
	for n := first; ; n++ {
		line, err := lines.ReadSlice('\n')
		tooLong := errors.Is(err, bufio.ErrBufferFull)
		if err != nil && err != io.EOF && !tooLong {
			return err
		}
		if len(line) == 0 {
			break
		}
		if len(page)+len(line) > pageSize || limit > 0 && n == first+limit {
			r.NextLine, r.Note = n, fmt.Sprintf("These are lines %d to %d. For more, call read with line %d.", first, n-1, n)
			break
		}
		page = append(page, line...)
		if tooLong {
			page = wholeRunes(page)
			r.NextLine, r.Note = n+1, fmt.Sprintf("Line %d is cut off after %d bytes. Read the rest of it with bash, for example with cut -b.", n, len(page))
			break
		}
	}
	if r.Text = asText(page); !utf8.Valid(page) {
		r.Note = strings.TrimSpace(r.Note + " Bytes that are not UTF-8 are shown as \uFFFD.")
	}
	return nil
}

func (r readResult) render() *sdk.CallToolResult {
	result := textResult(r.Text)
	if r.image != nil {
		result.Content[0] = &sdk.ImageContent{Data: r.image, MIMEType: r.MediaType}
	} else if r.Text == "" {
		return textResult("[" + cmp.Or(r.Note, "There is no text.") + "]")
	}
	if r.Note != "" {
		result.Content = append(result.Content, &sdk.TextContent{Text: "[" + r.Note + "]"})
	}
	return result
}

// A remoteFile fetches a file a window at a time, so that the top of a large one costs little.
type remoteFile struct {
	ctx     context.Context
	session *client.Session
	path    string

	window        []byte
	fetched, size int64
	ended         bool
}

func (f *remoteFile) fetch(length int64) error {
	file, err := f.session.ReadFile(f.ctx, events.FileRead{Path: f.path, Offset: f.fetched, Length: &length})
	if err != nil {
		return err
	}
	defer file.Close()
	f.window, err = io.ReadAll(io.LimitReader(file, length))
	f.fetched += int64(len(f.window))
	f.size, f.ended = file.Size, int64(len(f.window)) < length
	return err
}

// open waits out the session's queue, so that reading the whole file waits for no more of it.
func (f *remoteFile) open() (io.ReadCloser, error) {
	if f.ended || f.fetched >= f.size {
		return io.NopCloser(bytes.NewReader(f.window)), nil
	}
	return f.session.ReadFile(f.ctx, events.FileRead{Path: f.path, Length: &f.size})
}

func (f *remoteFile) Read(p []byte) (int, error) {
	for len(f.window) == 0 {
		if f.ended {
			return 0, io.EOF
		}
		if f.fetched >= maxScanned {
			return 0, fmt.Errorf("read reaches only the first %d MiB of a file; use bash, for example with sed -n or tail", maxScanned>>20)
		}
		length := int64(laterWindow)
		if f.size <= f.fetched {
			length = firstWindow // A file in /proc has no size, and gives no more at once.
		}
		if err := f.fetch(length); err != nil {
			return 0, err
		}
	}
	n := copy(p, f.window)
	f.window = f.window[n:]
	return n, nil
}
