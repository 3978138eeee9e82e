package blob

import (
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/internal/tunnel/bus"
	"github.com/lullwake/lullwake/pkg/events"
)

// An event or a result names only an object that is whole. So that its receiver need not wait for
// that, the sender announces a draft as it begins, and the receiver follows it. Nothing rests on this:
// a notice may be lost, and what was followed counts only once it matches the object that is named.

// Draft is an object that is being put.
type Draft struct {
	Name string `json:"name"`
	// ID is in the subject of its chunks.
	ID string `json:"id"`
}

// Writing is the draft of what an event brings.
type Writing struct {
	Draft
	// Folder, if it is an archive, is where it is to be unpacked.
	Folder string `json:"folder,omitempty"`
}

// Reading is the draft of what a file.read returns, with the size, mode and time of the whole file.
type Reading struct {
	Draft
	Work     api.Work    `json:"work"`
	Size     int64       `json:"size"`
	Mode     events.Mode `json:"mode"`
	Modified time.Time   `json:"modified,omitzero"`
}

// Notice is a kind of message between a session's client and its worker.
type Notice[T any] struct{ suffix string }

// The notices have the subjects of tunnels, which is what a tenant may both send and hear.
var (
	// Uploading tells the worker of content that an event is about to bring. An empty draft calls that off.
	Uploading = Notice[Writing]{"upload.up"}
	// Downloading tells the client of content that a result is about to bring. [Writer.Offer] sends it.
	Downloading = Notice[Reading]{"download.down"}
)

func tunnelSubject(a events.Address, suffix string) string {
	return bus.Prefix + a.Tenant + "." + a.Session + "." + suffix
}

// Send does not learn whether anyone has heard.
func (n Notice[T]) Send(conn *nats.Conn, a events.Address, notice T) { n.send(conn, a, notice, "") }

func (n Notice[T]) send(conn *nats.Conn, a events.Address, notice T, reply string) {
	body, _ := json.Marshal(notice) // notices always encode
	_ = conn.PublishMsg(&nats.Msg{Subject: tunnelSubject(a, n.suffix), Reply: reply, Data: body})
}

// Listen calls hear with one notice at a time.
func (n Notice[T]) Listen(conn *nats.Conn, a events.Address, hear func(T)) (stop func(), err error) {
	sub, err := conn.Subscribe(tunnelSubject(a, n.suffix), func(msg *nats.Msg) {
		var notice T
		if json.Unmarshal(msg.Data, &notice) == nil {
			hear(notice)
		}
	})
	return func() { _ = sub.Unsubscribe() }, err // it fails only where there is nothing to undo
}
