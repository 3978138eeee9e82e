package proxy

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"

	"golang.org/x/sync/errgroup"
)

const established = "HTTP/1.1 200 Connection established\r\n\r\n"

// hijack takes a CONNECT's connection from the server, with all that the client sends after its header.
func (x *exchange) hijack() (client net.Conn, sent io.Reader, _ *refusal) {
	client, buffered, err := x.control.Hijack()
	if err != nil {
		return nil, nil, deny(reasonBadRequest, "CONNECT needs HTTP/1.1").because(err)
	}
	x.answered = true
	// Reading on through the server's buffer would take a half-close for the request's end.
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	return client, io.MultiReader(bytes.NewReader(early), client), nil
}

func (x *exchange) serveTunnel() *refusal {
	upstream, refused := x.dial()
	if refused != nil {
		return refused
	}
	defer upstream.Close()
	client, sent, refused := x.hijack()
	if refused != nil {
		return refused
	}
	defer client.Close()
	x.connected(upstream.RemoteAddr().String())

	pumps, ctx := errgroup.WithContext(x.ctx)
	context.AfterFunc(ctx, func() {
		client.Close()
		upstream.Close()
	})
	if _, err := io.WriteString(client, established); err != nil {
		return nil
	}
	// In some protocols the server speaks first, so this direction waits for no check.
	pumps.Go(func() error { return x.pump(client, upstream, &x.writing) })
	pumps.Go(func() error {
		checked, refused := x.checkHello(bufio.NewReader(sent))
		if refused != nil {
			_, _ = client.Write(accessDenied) // It is closed next, whether or not it hears why.
			return refused
		}
		return x.pump(upstream, checked, &wait{})
	})
	refused, _ = errors.AsType[*refusal](pumps.Wait())
	return refused
}

// pump copies one direction of a tunnel. Silence is no fault until one direction has ended.
func (x *exchange) pump(to net.Conn, from io.Reader, writing *wait) error {
	buffer := buffers.Get()
	defer buffers.Put(buffer)
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			x.reading.prolong()
			writing.begin()
			_, failed := to.Write(buffer[:n])
			writing.end()
			if failed != nil {
				// An end that takes no more may still have an answer waiting to be read.
				x.reading.begin()
				return nil
			}
		}
		if half, ok := to.(interface{ CloseWrite() error }); ok && errors.Is(err, io.EOF) {
			x.reading.begin()
			_ = half.CloseWrite() // The other direction finds out.
			return nil
		} else if err != nil {
			return err
		}
	}
}
