package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/lullwake/lullwake/internal/filename"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/download"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// defaultFileWait covers a cold start. A file's work also waits its turn behind earlier events.
const defaultFileWait = 5 * time.Minute

// statusByReason gives a result's reason its status. Any other is a fault of the sandbox: 502.
var statusByReason = map[string]int{
	events.ReasonInvalidEvent: http.StatusBadRequest, "invalid_path": http.StatusBadRequest, "invalid_archive": http.StatusBadRequest,
	events.ReasonUnknownProfile: http.StatusBadRequest, events.ReasonUnsupported: http.StatusBadRequest,
	events.ReasonDenied: http.StatusForbidden, "permission_denied": http.StatusForbidden,
	"not_found":                http.StatusNotFound,
	events.ReasonSessionClosed: http.StatusGone,
	events.ReasonTooLarge:      http.StatusRequestEntityTooLarge,
	events.ReasonQuota:         http.StatusTooManyRequests, "busy": http.StatusTooManyRequests,
	events.ReasonStartFailed: http.StatusServiceUnavailable,
	"disk_full":              http.StatusInsufficientStorage,

	"is_directory": http.StatusConflict, "not_directory": http.StatusConflict, "not_empty": http.StatusConflict,
	"already_exists": http.StatusConflict, "not_regular": http.StatusConflict, "changed": http.StatusConflict,
	events.ReasonIDReused: http.StatusConflict, events.ReasonConflict: http.StatusConflict, events.ReasonPaused: http.StatusConflict,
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

// readTarget reads what every request for a file has. A path in the query is safe from clients and
// proxies that tidy a URL's.
func (c *call) readTarget(path *string, queue **bool) error {
	if c.query.Has("path") && c.r.PathValue("path") != "" {
		return problem.BadRequest("give the path after files/ or as a parameter, not both")
	}
	*path = filename.FromUser(cmp.Or(c.query.Get("path"), c.r.PathValue("path")))
	queued := true
	err := errors.Join(c.beginTransfer(), c.flag("queue", &queued))
	if !queued {
		*queue = &queued
	}
	return err
}

func (g *gateway) getFile(c *call) error {
	request, recursive := events.FileRead{}, false
	if err := errors.Join(c.readTarget(&request.Path, &request.Queue), c.flag("archive", &request.Archive), c.flag("recursive", &recursive)); err != nil {
		return err
	}
	if err := g.mustExist(c); err != nil {
		return err
	}
	if !request.Archive && !c.query.Has("path") && (request.Path == "" || strings.HasSuffix(request.Path, "/")) {
		return c.listFolder(events.FileList{Path: request.Path, Recursive: recursive, Queue: request.Queue})
	}
	request.Path = cmp.Or(request.Path, ".")
	ranged := download.Prepare(c.r, &request)
	file, err := c.session.ReadFile(c.r.Context(), request)
	if err != nil {
		return err
	}
	defer file.Close()
	return download.Send(c.w, c.r, download.File{File: file, Content: c.watch(file), Request: request, Ranged: ranged})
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
	var request events.FileWrite
	options := client.WriteOptions{ID: c.r.Header.Get(keyHeader), Profile: c.query.Get("profile")}
	if err := errors.Join(c.checkKey(), c.readTarget(&request.Path, &request.Queue), c.flag("archive", &request.Archive), c.flag("append", &request.Append)); err != nil {
		return err
	}
	if c.r.Header.Get("Content-Range") != "" {
		return problem.BadRequest("a PUT takes the whole file, not a Content-Range; to add to a file, use append")
	}
	if strings.HasPrefix(strings.ToLower(c.r.Header.Get("Content-Type")), "multipart/form-data") {
		return problem.BadRequest("a PUT takes the file's own bytes, as curl -T sends them, not a form")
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
	if err := c.session.WriteFileOnce(c.r.Context(), options, request, c.watch(body)); err != nil {
		return err
	}
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}

func (g *gateway) deleteFile(c *call) error {
	var request events.FileRemove
	id, err := c.workID()
	if err := errors.Join(err, c.readTarget(&request.Path, &request.Queue), c.flag("recursive", &request.Recursive)); err != nil {
		return err
	}
	if request.Path == "" {
		return problem.BadRequest("name the file or folder to delete")
	}
	if err := g.mustExist(c); err != nil {
		return err
	}
	e, err := events.New(eventSource, id, &request)
	if err != nil {
		return err
	}
	work, err := c.session.Send(c.r.Context(), e)
	if err != nil {
		return err
	}
	result, err := work.Wait(c.r.Context())
	if err := cmp.Or(err, result.Err()); err != nil {
		return err
	}
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}
