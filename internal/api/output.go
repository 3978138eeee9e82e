package api

import (
	"bytes"
	"encoding/base64"
	"slices"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/lullwake/lullwake/internal/escape"
	"github.com/lullwake/lullwake/pkg/events"
)

// Nearly all of an output event is what the command wrote. An event.Event would have that checked
// and copied at every step, so here it is kept beside the event, and is read or written just once.

// AppendOutput is [events.Encode] for an event that is whole but for its data, which is from [events.NewOutput].
func AppendOutput(b []byte, envelope event.Event, output events.Output) ([]byte, error) {
	head, err := events.Encode(envelope)
	if err != nil {
		return nil, err
	}
	text, binary := output.Text, output.Base64
	output.Text, output.Base64 = "", nil
	data, err := Marshal(output)
	if err != nil {
		return nil, err
	}
	b = append(append(append(b, head[:len(head)-len("}")]...), `,"data":`...), data[:len(data)-len("}")]...)
	if text != "" {
		b = escape.AppendQuote(append(b, `,"text":`...), text)
	}
	if len(binary) > 0 {
		b = append(base64.StdEncoding.AppendEncode(append(b, `,"base64":"`...), binary), '"')
	}
	return append(b, "}}"...), nil
}

// Answer is an event that a session emitted. If it is output, its data may lack what the command wrote.
type Answer struct {
	event.Event
	header map[string][]string
	body   []byte
	// text or base64 is what was left out, as it stands in body.
	text, base64 []byte
}

// DecodeAnswer is [events.Decode], except that the answer keeps body.
func DecodeAnswer(header map[string][]string, body []byte) (a Answer, err error) {
	a = Answer{header: header, body: body}
	// No string has a bare quote in it, so these can only be the names of members.
	head, text, isText := bytes.Cut(body, []byte(`,"text":`))
	var encoded []byte
	if !isText {
		head, encoded, _ = bytes.Cut(body, []byte(`,"base64":`))
	}
	if end := []byte("}}"); len(head) < len(body) && bytes.HasSuffix(body, end) {
		if a.Event, err = events.Decode(header, slices.Concat(head, end)); err == nil && a.Type() == events.TypeOutput {
			a.text, a.base64 = bytes.TrimSuffix(text, end), bytes.TrimSuffix(encoded, end)
			return a, nil
		}
	}
	a.Event, err = events.Decode(header, body)
	return a, err
}

// Output reads an output event, and returns what the command wrote apart from the rest. That
// takes the place of what is in buffer.
func (a Answer) Output(buffer []byte) (output events.Output, written []byte, err error) {
	switch {
	case len(a.text) > 0:
		written, err = escape.AppendUnquote(buffer[:0], a.text)
	case len(a.base64) > 0:
		written, err = base64.StdEncoding.AppendDecode(buffer[:0], bytes.Trim(a.base64, `"`))
	}
	if err != nil {
		// A later release has put another member after it.
		if a.Event, err = events.Decode(a.header, a.body); err != nil {
			return output, nil, err
		}
		written = nil
	}
	if err = Unmarshal(a.Data(), &output); written == nil {
		written = output.Bytes()
	}
	return output, written, err
}
