package client

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/google/uuid"

	"github.com/lullwake/lullwake/pkg/events"
)

// maxInline is the most content that travels in an event and not through the object store.
const maxInline = 128 << 10

// File is content being read from a sandbox. A Read fails, in place of reporting the end, if
// the content does not match its checksum.
type File struct {
	io.ReadCloser
	// Length is the number of bytes that Read will return.
	Length int64
	// Size, Mode and Modified are those of the whole file. Modified is zero if the sandbox does not say.
	Size     int64
	Mode     events.Mode
	Modified time.Time
}

// WriteFile writes all of content, in constant memory, where and how request says; the request's
// own Content is ignored. An outcome other than ok is a [*ResultError].
func (s *Session) WriteFile(ctx context.Context, request events.FileWrite, content io.Reader) error {
	return s.WriteFileOnce(ctx, WriteOptions{}, request, content)
}

// WriteOptions are the attributes of a write's event.
type WriteOptions struct {
	// ID, if set, lets the write be repeated with the same content, and happen once.
	ID string
	// Profile counts only if the session is opened.
	Profile string
}

// WriteFileOnce is [Session.WriteFile] for a caller that may have to try again.
func (s *Session) WriteFileOnce(ctx context.Context, o WriteOptions, request events.FileWrite, content io.Reader) error {
	_, err := s.Upload(ctx, o, request, content)
	return err
}

// Upload is [Session.WriteFileOnce] that also returns the result, whose Entry describes the file.
func (s *Session) Upload(ctx context.Context, o WriteOptions, request events.FileWrite, content io.Reader) (Result, error) {
	name := uuid.NewString()
	if o.ID != "" {
		name = events.RepeatablePrefix + name
	}
	var folder string
	if request.Archive {
		folder = request.Path
	}
	var err error
	if request.Content, err = s.carry(ctx, content, name, folder); err != nil {
		return Result{}, err
	}
	result, err := s.doAs(ctx, cmp.Or(o.ID, uuid.NewString()), o.Profile, &request)
	// If the waiting was cut short the write may yet run, so its object is left to expire.
	if request.Object != nil && (err == nil || ctx.Err() == nil) {
		s.client.objects().Delete(ctx, request.Object.Name)
	}
	if err != nil {
		return result, err
	}
	return result, result.Err()
}

// SetStdin makes all of input the command's standard input, in constant memory. Large input is
// uploaded as an object, which discard deletes: call that once the command has its result.
func (s *Session) SetStdin(ctx context.Context, command *events.Exec, input io.Reader) (discard func(), err error) {
	content, err := s.carry(ctx, input, uuid.NewString(), "")
	if err != nil {
		return nil, err
	}
	command.Stdin, command.StdinBase64, command.StdinObject = "", content.Base64, content.Object
	return func() {
		if object := content.Object; object != nil {
			s.client.objects().Delete(ctx, object.Name)
		}
	}, nil
}

// carry returns content in the form that an event can hold: if it is large, as an object of that name.
// folder is where it is to be unpacked, if it is.
func (s *Session) carry(ctx context.Context, content io.Reader, name, folder string) (events.Content, error) {
	if err := s.address.Validate(); err != nil {
		return events.Content{}, err
	}
	head, err := io.ReadAll(io.LimitReader(content, maxInline+1))
	if err != nil || len(head) <= maxInline {
		// Not text: JSON can take six bytes for one control character.
		return events.Content{Base64: head}, err
	}
	object, err := s.putFile(ctx, head, content, name, folder)
	return events.Content{Object: &object}, err
}
