package gateway

import (
	"context"
	"io"
)

// streamLive is [call.stream], over a WebSocket if that is asked for. Over HTTP/1.1 a browser has
// six connections to a server for all its windows, and counts no WebSocket among them.
func (g *gateway) streamLive(c *call, opening string, produce func(*eventWriter) error) error {
	if !asksForSocket(c.r) {
		return c.stream(opening, produce)
	}
	return g.serveSocket(c, func(context.Context) (peer, error) {
		r, w := io.Pipe()
		go func() {
			w.CloseWithError((&eventWriter{w: w, flush: func() error { return nil }}).run(opening, produce))
		}()
		return feedPeer{r}, nil
	})
}

// feedPeer gives a socket the bytes of a stream of server-sent events, and takes nothing.
type feedPeer struct{ *io.PipeReader }

func (feedPeer) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }
func (feedPeer) greeting() control         { return control{Type: "open"} }
func (feedPeer) obey(control) bool         { return false }
func (feedPeer) farewell() (control, bool) { return control{Type: "end"}, false }
