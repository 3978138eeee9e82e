package client

import (
	"context"
	"io"

	"github.com/lullwake/lullwake/pkg/events"
)

// SetStdin makes all of input the command's standard input, in constant memory. Large input is
// uploaded as an object, which discard deletes: call that once the command has its result.
func (s *Session) SetStdin(ctx context.Context, command *events.Exec, input io.Reader) (discard func(), err error) {
	if err := s.address.Validate(); err != nil {
		return nil, err
	}
	content, err := s.carry(ctx, input)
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

// carry returns content in the form that an event can hold.
func (s *Session) carry(ctx context.Context, content io.Reader) (events.Content, error) {
	head, err := io.ReadAll(io.LimitReader(content, maxInline+1))
	if err != nil || len(head) <= maxInline {
		// Not text: JSON can take six bytes for one control character.
		return events.Content{Base64: head}, err
	}
	object, err := s.putFile(ctx, head, content)
	return events.Content{Object: &object}, err
}
