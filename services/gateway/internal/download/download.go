// Package download answers an HTTP request with a sandbox's file.
package download

import (
	"cmp"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

var rangePattern = regexp.MustCompile(`^bytes=([0-9]{1,18})-([0-9]{0,18})$`)

// File is what a request has read.
type File struct {
	*client.File
	// Content is the file, or a reader that passes it on.
	Content io.Reader
	// Request and Ranged are as [Prepare] has left them.
	Request events.FileRead
	Ranged  bool
	// Gzip has a whole file compressed.
	Gzip bool
}

// Prepare has request read no more than r wants, and reports whether that is a range.
func Prepare(r *http.Request, request *events.FileRead) (ranged bool) {
	if r.Method == http.MethodHead && !request.Archive {
		request.Length = new(int64)
	}
	return !request.Archive && r.Method == http.MethodGet && readRange(r.Header, request)
}

// Send writes the response. If it fails once that has begun, the connection must be broken.
func Send(w http.ResponseWriter, r *http.Request, file File) error {
	request := file.Request
	header, status, name := w.Header(), http.StatusOK, path.Base(request.Path)
	if !request.Archive && !file.Modified.IsZero() {
		header.Set("ETag", fmt.Sprintf(`"%x-%x"`, file.Size, file.Modified.UnixNano()))
	}
	switch {
	case !matches(r.Header.Get("If-Match"), header.Get("ETag")):
		return problem.New(http.StatusPreconditionFailed, "changed", "%s has changed since it had that ETag", request.Path)
	case request.Archive:
		name = cmp.Or(strings.Trim(name, "./"), "workspace") + ".tar"
	case file.Ranged && file.Length == 0:
		header.Set("Content-Range", fmt.Sprintf("bytes */%d", file.Size))
		return problem.New(http.StatusRequestedRangeNotSatisfiable, "bad_range", "the file has %d bytes", file.Size)
	case file.Ranged:
		header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", request.Offset, request.Offset+file.Length-1, file.Size))
		status = http.StatusPartialContent
	case r.Method == http.MethodHead:
		file.Length = file.Size
	}
	// The bytes are the sandbox's. Each of these alone keeps a browser from running them here.
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
	if !request.Archive {
		header.Set("Accept-Ranges", "bytes")
		header.Set("Lullwake-Mode", file.Mode.String())
	}
	if file.Gzip && !file.Ranged && r.Method == http.MethodGet && file.Length > 0 {
		header.Set("Content-Encoding", "gzip")
		w.WriteHeader(status)
		return compress(w, file)
	}
	header.Set("Content-Length", strconv.FormatInt(file.Length, 10))
	w.WriteHeader(status)
	if r.Method == http.MethodHead {
		return nil
	}
	return copyChecked(w, file.Content, file.Length)
}

func compress(w io.Writer, file File) error {
	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // It fails only for a bad level.
	if err := copyChecked(zipped, file.Content, file.Length); err != nil {
		return err
	}
	return zipped.Close()
}

// matches reports whether an If-Match header, which may be absent, holds for an ETag.
func matches(condition, tag string) bool {
	return condition == "" || condition == "*" || tag != "" && strings.Contains(condition, tag)
}

// readRange takes one range with a start. HTTP lets a server answer any other with the whole.
func readRange(header http.Header, request *events.FileRead) bool {
	match := rangePattern.FindStringSubmatch(header.Get("Range"))
	if match == nil || header.Get("If-Range") != "" {
		return false
	}
	first, _ := strconv.ParseInt(match[1], 10, 64)
	if last, err := strconv.ParseInt(match[2], 10, 64); err == nil {
		if last < first {
			return false
		}
		request.Length = new(last - first + 1)
	}
	request.Offset = first
	return true
}

// copyChecked holds the last byte back until content has ended well, which is when its checksum
// is known. A client that has every byte would not notice the connection being broken.
func copyChecked(w io.Writer, content io.Reader, length int64) error {
	buffer := make([]byte, min(length+1, 128<<10))
	if n, err := io.CopyBuffer(w, io.LimitReader(content, length-1), buffer); err != nil || n < length-1 {
		return cmp.Or(err, io.ErrUnexpectedEOF)
	}
	last, err := io.ReadAll(io.LimitReader(content, 2))
	if err == nil {
		_, err = w.Write(last)
	}
	return err
}
