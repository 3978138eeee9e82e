package envd

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"path"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/download"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	metadataHeader = "x-metadata-"
	// maxParts bounds the answer to an upload.
	maxParts = 10_000
)

// formEscapes undoes what a form does to a file's name.
var formEscapes = strings.NewReplacer("%22", `"`, "%0A", "\n", "%0D", "\r")

func (c *call) givenPath() string { return filename.FromUser(c.r.URL.Query().Get("path")) }

func (c *call) download() error {
	shareWithPages(c.w, c.r)
	request := events.FileRead{Path: c.path(c.givenPath()), Queue: c.fileQueue()}
	ranged := download.Prepare(c.r, &request)
	file, err := c.Session.ReadFile(c.r.Context(), request)
	if err != nil {
		return err
	}
	defer file.Close()
	// Clients offer several codings unasked, and the SDKs' option offers this alone.
	zipped := c.r.Header.Get("Accept-Encoding") == "gzip"
	return download.Send(c.w, c.r, download.File{File: file, Content: file, Request: request, Ranged: ranged, Gzip: zipped})
}

// written describes a file that has been uploaded.
type written struct {
	Name     string            `json:"name"`
	Path     string            `json:"path"`
	Type     string            `json:"type"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

func (c *call) upload() error {
	shareWithPages(c.w, c.r)
	body, err := c.decodedBody()
	if err != nil {
		return err
	}
	var files []written
	switch mediaType, parameters, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type")); mediaType {
	case "multipart/form-data":
		files, err = c.uploadParts(multipart.NewReader(body, parameters["boundary"]))
	case "application/octet-stream":
		files = make([]written, 1)
		files[0], err = c.writeFile(c.givenPath(), body)
	default:
		err = problem.BadRequest("send multipart/form-data or application/octet-stream, not %.60q", mediaType)
	}
	if err != nil {
		return err
	}
	return c.reply(files)
}

func (c *call) decodedBody() (io.Reader, error) {
	switch coding := strings.ToLower(c.r.Header.Get("Content-Encoding")); coding {
	case "", "identity":
		return c.r.Body, nil
	case "gzip":
		unzipped, err := gzip.NewReader(c.r.Body)
		if err != nil {
			return nil, badBody(err)
		}
		return unzipped, nil
	default:
		return nil, problem.BadRequest("send the body as it is or as gzip, not as %.40q", coding)
	}
}

func badBody(err error) error {
	return problem.BadRequest("the body is malformed or cut short: %v", err)
}

// blamingReader makes a failure to read the client's fault.
type blamingReader struct{ io.Reader }

func (r blamingReader) Read(b []byte) (int, error) {
	n, err := r.Reader.Read(b)
	if err != nil && err != io.EOF { //nolint:errorlint // Only the bare value is a clean end.
		err = badBody(err)
	}
	return n, err
}

// uploadParts writes each part to the URL's path if there is one, which a signature covers, and else to its own.
func (c *call) uploadParts(parts *multipart.Reader) (files []written, err error) {
	for range maxParts {
		part, err := parts.NextRawPart()
		switch {
		case err == io.EOF && files != nil: //nolint:errorlint // Only the bare value is a clean end.
			return files, nil
		case errors.Is(err, io.EOF) && files == nil:
			return nil, problem.BadRequest(`the form has no part named "file"`)
		case err != nil:
			return nil, badBody(err)
		case part.FormName() != "file":
			continue
		case files != nil && c.givenPath() != "":
			return nil, problem.BadRequest("the URL names one path, so only the form's first file was written")
		}
		// FileName would leave out the folders.
		_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		file, err := c.writeFile(cmp.Or(c.givenPath(), filename.FromUser(formEscapes.Replace(disposition["filename"]))), part)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return nil, problem.BadRequest("only the first %d parts of a form are written", maxParts)
}

// writeFile replaces a file's metadata too, with none if the request has none.
func (c *call) writeFile(name string, content io.Reader) (written, error) {
	if name == "" {
		return written{}, problem.BadRequest("give the file's path")
	}
	request := events.FileWrite{Path: c.path(name), Attributes: map[string]string{}, Queue: c.fileQueue()}
	for header, values := range c.r.Header {
		if key, is := strings.CutPrefix(strings.ToLower(header), metadataHeader); is {
			request.Attributes[metadataPrefix+key] = strings.Join(values, ", ")
		}
	}
	result, err := c.Session.Upload(c.r.Context(), client.WriteOptions{}, request, blamingReader{content})
	if err != nil {
		return written{}, err
	}
	e := cmp.Or(result.Entry, &events.Entry{Name: path.Base(name), Path: name})
	return written{e.Name, e.Path, "file", metadataOf(e)}, nil
}

func (c *call) reply(body any) error {
	c.w.Header().Set("Content-Type", "application/json")
	c.w.Header().Set("X-Content-Type-Options", "nosniff")
	return json.NewEncoder(c.w).Encode(body)
}
