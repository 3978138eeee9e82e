package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// defaultFileWait covers a cold start. A file's work also waits its turn behind earlier events.
const defaultFileWait = 5 * time.Minute

var rangePattern = regexp.MustCompile(`^bytes=([0-9]{1,18})-([0-9]{0,18})$`)

// statusByReason gives a result's reason its status. Any other is a fault of the sandbox: 502.
var statusByReason = map[string]int{
	events.ReasonInvalidEvent: http.StatusBadRequest, "invalid_path": http.StatusBadRequest, "invalid_archive": http.StatusBadRequest,
	events.ReasonDenied: http.StatusForbidden, "permission_denied": http.StatusForbidden,
	"not_found":                http.StatusNotFound,
	events.ReasonSessionClosed: http.StatusGone,
	events.ReasonTooLarge:      http.StatusRequestEntityTooLarge,
	events.ReasonQuota:         http.StatusTooManyRequests, "busy": http.StatusTooManyRequests,
	events.ReasonStartFailed: http.StatusServiceUnavailable,
	"disk_full":              http.StatusInsufficientStorage,

	"is_directory": http.StatusConflict, "not_directory": http.StatusConflict, "not_empty": http.StatusConflict,
	"already_exists": http.StatusConflict, "not_regular": http.StatusConflict, "changed": http.StatusConflict,
}

func resultProblem(result events.Result) error {
	code := cmp.Or(result.Reason, string(result.Outcome))
	return problem.New(cmp.Or(statusByReason[code], http.StatusBadGateway), code, "%s", cmp.Or(result.Message, code))
}

// beginTransfer makes the call end once it has stood still for its wait parameter.
func (c *call) beginTransfer() error {
	wait := defaultFileWait
	if err := c.wait(&wait); err != nil {
		return err
	}
	if wait == 0 {
		return problem.BadRequest("wait must be above zero for a file")
	}
	ctx, cancel := context.WithCancelCause(c.r.Context())
	timer := time.AfterFunc(wait, func() {
		cancel(problem.New(http.StatusGatewayTimeout, "no_result",
			"there is no result after %s: the session may be busy with earlier work, and may yet do this", events.Duration(wait)))
	})
	c.until(ctx, func() { timer.Stop(); cancel(nil) })
	c.progress = func() { timer.Reset(wait) }
	return nil
}

// watch counts each read of r as progress.
func (c *call) watch(r io.Reader) io.Reader {
	return readerFunc(func(b []byte) (int, error) {
		if err := c.r.Context().Err(); err != nil {
			return 0, err
		}
		defer c.progress()
		return r.Read(b)
	})
}

func (c *call) filePath() string { return filename.FromUser(c.r.PathValue("path")) }

func (g *gateway) getFile(c *call) error {
	request, recursive := events.FileRead{Path: c.filePath()}, false
	if err := errors.Join(c.beginTransfer(), c.flag("archive", &request.Archive), c.flag("recursive", &recursive)); err != nil {
		return err
	}
	if err := g.mustExist(c); err != nil {
		return err
	}
	if !request.Archive && (request.Path == "" || strings.HasSuffix(request.Path, "/")) {
		return c.listFolder(events.FileList{Path: request.Path, Recursive: recursive})
	}
	request.Path = cmp.Or(request.Path, ".")
	ranged := !request.Archive && c.r.Method == http.MethodGet && readRange(c.r.Header, &request)
	if c.r.Method == http.MethodHead && !request.Archive {
		request.Length = new(int64)
	}
	file, err := c.session.ReadFile(c.r.Context(), request)
	if err != nil {
		return err
	}
	defer file.Close()

	header, status, name := c.w.Header(), http.StatusOK, path.Base(request.Path)
	switch {
	case request.Archive:
		name = cmp.Or(strings.Trim(name, "./"), "workspace") + ".tar"
	case ranged && file.Length == 0:
		header.Set("Content-Range", fmt.Sprintf("bytes */%d", file.Size))
		return problem.New(http.StatusRequestedRangeNotSatisfiable, "bad_range", "the file has %d bytes", file.Size)
	case ranged:
		header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", request.Offset, request.Offset+file.Length-1, file.Size))
		status = http.StatusPartialContent
	case c.r.Method == http.MethodHead:
		file.Length = file.Size
	}
	// The bytes are the sandbox's. Each of these alone keeps a browser from running them here.
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
	header.Set("Content-Length", strconv.FormatInt(file.Length, 10))
	if !request.Archive {
		header.Set("Accept-Ranges", "bytes")
		header.Set("Lullwake-Mode", file.Mode.String())
	}
	c.w.WriteHeader(status)
	if c.r.Method == http.MethodHead {
		return nil
	}
	return copyChecked(c.w, c.watch(file), file.Length)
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
	if _, err := io.CopyN(w, content, max(0, length-1)); err != nil {
		return err
	}
	last, err := io.ReadAll(io.LimitReader(content, 2))
	if err == nil {
		_, err = w.Write(last)
	}
	return err
}

func (c *call) listFolder(request events.FileList) error {
	result, err := c.session.Do(c.r.Context(), &request)
	if err := cmp.Or(err, result.Err()); err != nil {
		return err
	}
	return c.reply(http.StatusOK, struct {
		Entries   []events.Entry `json:"entries"`
		Truncated bool           `json:"truncated"`
	}{append([]events.Entry{}, result.Entries...), result.Truncated != nil && *result.Truncated})
}

func (g *gateway) putFile(c *call) error {
	request := events.FileWrite{Path: c.filePath()}
	if err := errors.Join(c.beginTransfer(), c.flag("archive", &request.Archive), c.flag("append", &request.Append)); err != nil {
		return err
	}
	if c.r.Header.Get("Content-Range") != "" {
		return problem.BadRequest("a PUT takes the whole file, not a Content-Range; to add to a file, use append")
	}
	if request.Archive {
		request.Path = cmp.Or(request.Path, ".")
	}
	if c.query.Has("mode") {
		request.Mode = new(events.Mode)
		if err := request.Mode.UnmarshalJSON([]byte(strconv.Quote(c.query.Get("mode")))); err != nil {
			return problem.BadRequest("%v", err)
		}
	}
	// Refuse a bad path before taking a gigabyte.
	request.Base64 = []byte{}
	if _, err := events.New(eventSource, "check", &request); err != nil {
		return err
	}
	body, err := c.body(g.Catalog.MaxFileSize(c.grant.Tenant))
	if err != nil {
		return err
	}
	if err := c.session.CheckFileSize(c.r.Context(), c.r.ContentLength); err != nil {
		return err
	}
	if err := c.session.WriteFile(c.r.Context(), request, c.watch(body)); err != nil {
		return err
	}
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}

func (g *gateway) deleteFile(c *call) error {
	request := events.FileRemove{Path: c.filePath()}
	if err := errors.Join(c.beginTransfer(), c.flag("recursive", &request.Recursive)); err != nil {
		return err
	}
	if request.Path == "" {
		return problem.BadRequest("name the file or folder to delete")
	}
	if err := g.mustExist(c); err != nil {
		return err
	}
	result, err := c.session.Do(c.r.Context(), &request)
	if err := cmp.Or(err, result.Err()); err != nil {
		return err
	}
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}
