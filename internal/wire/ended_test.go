package wire

import (
	"net"
	"runtime"
	"testing"
	"weak"
)

func TestAnEndedLinkKeepsNoReadBuffer(t *testing.T) {
	ours, theirs := net.Pipe()
	l := newLink(t.Context(), ours, true)
	buffer := weak.Make(l.in)
	_ = theirs.Close()
	if _, err := l.Read(make([]byte, 1)); err == nil {
		t.Fatal("read from a closed connection")
	}
	if runtime.GC(); buffer.Value() != nil {
		t.Error("the buffer outlived the connection")
	}
	runtime.KeepAlive(l)
}
