package mcp

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lullwake/lullwake/pkg/events"
)

// maxImages is how many one call returns. They share the size that one image from read may have.
const maxImages = 8

var runCodeTool = sdk.Tool{
	Name:  "run_code",
	Title: "Run code in a lasting interpreter",
	Description: `Run Python in a Jupyter kernel, or bash in a lasting shell. Variables, imports and the folder carry over to the next call, ` +
		`also after an error or a timeout; the result says when they did not. ` +
		`You get what it printed, the value of its last expression, tables as text, plots as images, and the traceback of an error. ` +
		`Standard input is empty.`,
	Annotations: &sdk.ToolAnnotations{DestructiveHint: new(true), OpenWorldHint: new(true)},
}

type runCodeInput struct {
	target
	Code     string `json:"code" jsonschema:"The code"`
	Language string `json:"language,omitempty" jsonschema:"python or bash. Default: python"`
	Context  string `json:"context,omitempty" jsonschema:"A name for another interpreter, with state of its own"`
	Timeout  uint32 `json:"timeout,omitempty" jsonschema:"Seconds after which it is interrupted. Default: 120"`
	Restart  bool   `json:"restart,omitempty" jsonschema:"Start the interpreter afresh first"`
}

type codeResult struct {
	commandResult
	Results    []string `json:"results,omitempty" jsonschema:"What it displayed, and the value of its last expression, as text"`
	Traceback  string   `json:"traceback,omitempty"`
	NewContext bool     `json:"new_context" jsonschema:"The interpreter had no state from earlier calls"`

	images []sdk.Content
}

func runCode(ctx context.Context, c *call, in runCodeInput) (r codeResult, err error) {
	request := &events.CodeRun{Code: in.Code, Interpreter: events.Interpreter{Language: in.Language, Context: in.Context}, Restart: in.Restart}
	r.commandResult, err = withTimeout(&request.Timeout, in.Timeout, func() (commandResult, error) { return c.exec(ctx, request, false) })
	if err != nil || r.result == nil {
		return r, err
	}
	var notes []string
	if r.NewContext = r.result.NewContext; r.NewContext {
		notes = append(notes, "This ran in a new interpreter, with no state from earlier calls.")
	}
	if e := r.result.Error; e != nil {
		r.Traceback = cmp.Or(e.Traceback, e.Name+": "+e.Value)
	}
	omitted, err := r.takeResults(ctx, r.result.Results)
	if omitted += r.result.ResultsOmitted; omitted > 0 {
		notes = append(notes, fmt.Sprintf("%d more results are left out. Display fewer or smaller ones, or save them to files.", omitted))
	}
	r.Note = strings.TrimSpace(strings.Join(append(notes, r.Note), "\n"))
	return r, err
}

// takeResults returns how many did not fit.
func (r *codeResult) takeResults(ctx context.Context, displays []events.Display) (omitted int, err error) {
	pictures := 0
	for _, d := range displays {
		if imageTypeOf(d) != "" {
			pictures++
		}
	}
	room := pageSize
	for _, d := range displays {
		text, mediaType := textOf(d), imageTypeOf(d)
		if room <= 0 || mediaType != "" && len(r.images) == maxImages {
			omitted++
			continue
		}
		if len(text) > room {
			text = fmt.Sprintf("%s\n[cut off: it has %d bytes]", wholeRunes([]byte(text[:room])), len(text))
		}
		if mediaType != "" {
			content, _ := d.Bytes(mediaType) // What is left of a damaged one is found to be so.
			picture := readResult{Size: int64(len(content)), MediaType: mediaType}
			open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }
			if err := picture.takeImage(ctx, maxImageSize/min(pictures, maxImages), open); err != nil {
				return 0, err
			}
			if text = strings.TrimSpace(text + "\n" + picture.Note); picture.image != nil {
				r.images = append(r.images, &sdk.ImageContent{Data: picture.image, MIMEType: picture.MediaType})
			}
		}
		r.Results, room = append(r.Results, text), room-len(text)-1
	}
	return omitted, nil
}

func imageTypeOf(d events.Display) string {
	if i := slices.IndexFunc(imageTypes, func(mediaType string) bool { return d[mediaType] != nil }); i >= 0 {
		return imageTypes[i]
	}
	return ""
}

// textOf passes over the plain form where that is only the name of a wrapper.
func textOf(d events.Display) string {
	plain := d.Text("text/plain")
	if plain != "" && !strings.HasPrefix(plain, "<IPython.") {
		return plain
	}
	return cmp.Or(d.Text("text/markdown"), d.Text("application/json"), d.Text("text/latex"), d.Text("text/html"), plain)
}

func (r codeResult) render() *sdk.CallToolResult {
	all := r.commandResult
	for _, text := range append(slices.Clone(r.Results), r.Traceback) {
		if all.inOrder != "" && !strings.HasSuffix(all.inOrder, "\n") {
			all.inOrder += "\n"
		}
		all.inOrder += text
	}
	result := all.render()
	result.Content = append(result.Content, r.images...)
	return result
}
