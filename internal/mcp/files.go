package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lullwake/lullwake/pkg/events"
)

const maxEntries = 200

var writeTool = sdk.Tool{
	Name:  "write",
	Title: "Write a file",
	Description: `Create a file in the sandbox, or replace the whole of one, making its folders as needed. ` +
		`To change part of a file, use edit.`,
	Annotations: destructive,
}

type writeInput struct {
	target
	Path    string `json:"path" jsonschema:"Absolute, or relative to the workspace"`
	Content string `json:"content"`
	Base64  bool   `json:"base64,omitempty" jsonschema:"The content is base64, to be decoded"`
	Append  bool   `json:"append,omitempty" jsonschema:"Add to the end of the file"`
	Mode    string `json:"mode,omitempty" jsonschema:"Permissions in octal, such as 755. Default: unchanged, or as a shell would make it"`
}

type writeResult struct {
	Written int `json:"written" jsonschema:"In bytes"`
}

func write(ctx context.Context, c *call, in writeInput) (writeResult, error) {
	if first, _, _ := strings.Cut(in.Path, "/"); first == "$HOME" || first == "${HOME}" {
		return writeResult{}, fmt.Errorf("variables in a path are not expanded: write ~ for the home folder, or ./%s for that very name", first)
	}
	request, content := events.FileWrite{Path: in.Path, Append: in.Append}, []byte(in.Content)
	if in.Mode != "" {
		mode, err := strconv.ParseUint(in.Mode, 8, 9)
		if err != nil {
			return writeResult{}, fmt.Errorf("mode must be octal and at most 777, not %.20q", in.Mode)
		}
		request.Mode = new(events.Mode(mode))
	}
	if in.Base64 {
		var err error
		if content, err = base64.StdEncoding.DecodeString(in.Content); err != nil {
			return writeResult{}, fmt.Errorf("content: %w", err)
		}
	}
	return writeResult{Written: len(content)}, c.session.WriteFile(ctx, request, bytes.NewReader(content))
}

func (r writeResult) render() *sdk.CallToolResult {
	return textResult(fmt.Sprintf("Wrote %d bytes.", r.Written))
}

var editTool = sdk.Tool{
	Name:  "edit",
	Title: "Edit a file",
	Description: `Replace one piece of text in a file in the sandbox. ` +
		`The old text must occur exactly once, white space included, though a plain line break matches CRLF; if it does not, nothing is changed.`,
	Annotations: destructive,
}

type editInput struct {
	target
	Path string `json:"path" jsonschema:"Absolute, or relative to the workspace"`
	Old  string `json:"old" jsonschema:"The text to replace, with enough around it to be unique"`
	New  string `json:"new" jsonschema:"The text to put in its place; empty to delete it"`
}

type editResult struct {
	Size int64 `json:"size" jsonschema:"Of the file now, in bytes"`
}

func edit(ctx context.Context, c *call, in editInput) (editResult, error) {
	result, err := c.do(ctx, &events.FileEdit{Path: in.Path, Old: in.Old, New: in.New})
	return editResult{Size: *cmp.Or(result.Size, new(int64))}, err
}

func (r editResult) render() *sdk.CallToolResult {
	return textResult(fmt.Sprintf("Replaced. The file now has %d bytes.", r.Size))
}

var listTool = sdk.Tool{
	Name:        "list",
	Title:       "List a folder",
	Description: `List a folder in the sandbox, up to 200 entries at a time. To search by name or content, use bash with find or grep.`,
	Annotations: readOnly,
}

type listInput struct {
	target
	Path      string `json:"path,omitempty" jsonschema:"Absolute, or relative to the workspace. Default: the workspace"`
	Recursive bool   `json:"recursive,omitempty" jsonschema:"List the folders inside it too"`
	Offset    uint32 `json:"offset,omitempty" jsonschema:"Entries to skip"`
}

type listResult struct {
	Entries []entry `json:"entries"`
	Note    string  `json:"note,omitempty"`
}

type entry struct {
	Path     string `json:"path" jsonschema:"Relative to the listed folder"`
	Type     string `json:"type" jsonschema:"file, dir, symlink or other"`
	Size     int64  `json:"size"`
	Modified string `json:"modified"`
	Target   string `json:"target,omitempty" jsonschema:"Where a symlink points"`
}

func list(ctx context.Context, c *call, in listInput) (listResult, error) {
	result, err := c.do(ctx, &events.FileList{Path: in.Path, Recursive: in.Recursive})
	if err != nil {
		return listResult{}, err
	}
	r, size := listResult{Entries: []entry{}}, 0
	if in.Offset > 0 && int(in.Offset) >= len(result.Entries) {
		r.Note = fmt.Sprintf("The offset is past the last of %d entries. ", len(result.Entries))
	}
	for i := int(in.Offset); i < len(result.Entries); i++ {
		if len(r.Entries) == maxEntries || size >= pageSize {
			r.Note = fmt.Sprintf("%d more entries: call list with offset %d. ", len(result.Entries)-i, i)
			break
		}
		e := result.Entries[i]
		size += len(e.Path) + len(e.Target)
		r.Entries = append(r.Entries, entry{Path: e.Path, Type: e.Type, Size: e.Size, Modified: timestamp(e.Modified), Target: e.Target})
	}
	if result.Truncated != nil && *result.Truncated {
		r.Note += "Not all is listed, as there is too much or a folder cannot be read: list the folders inside it one by one, or use bash."
	}
	r.Note = strings.TrimSpace(r.Note)
	return r, nil
}

func (r listResult) render() *sdk.CallToolResult {
	var text strings.Builder
	for _, e := range r.Entries {
		switch e.Type {
		case "dir":
			fmt.Fprintf(&text, "%s/\n", oneLine(e.Path))
		case "symlink":
			fmt.Fprintf(&text, "%s -> %s\n", oneLine(e.Path), oneLine(e.Target))
		case "other":
			fmt.Fprintf(&text, "%s\tFIFO, socket or device\n", oneLine(e.Path))
		default:
			fmt.Fprintf(&text, "%s\t%d bytes\n", oneLine(e.Path), e.Size)
		}
	}
	if r.Note != "" || len(r.Entries) == 0 {
		fmt.Fprintf(&text, "[%s]\n", cmp.Or(r.Note, "There are no entries."))
	}
	return textResult(text.String())
}

// oneLine keeps a file's name from passing for further entries.
func oneLine(name string) string {
	if strings.Map(blankControl, name) != name {
		return strconv.Quote(name)
	}
	return name
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
