package reach

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/lullwake/lullwake/internal/direct"
	"github.com/lullwake/lullwake/internal/session/record"
)

const (
	// finishTime is how long a pod that has answered has to finish the handshake, before the
	// provider's stream is used after all.
	finishTime = 100 * time.Millisecond
	// lateTime is how long it may then still succeed. A NetworkPolicy can lag, and a node can take
	// most of a minute to forget the last pod that had the address. TCP asks again after 63 s.
	lateTime = 70 * time.Second
)

// pairing is a handshake that begins before the runner's key is known. The provider takes far
// longer to bring that than a pod takes to answer, so by then it is plain whether the pod will.
type pairing struct {
	self direct.Identity
	// pin gets its Runner before told is closed.
	pin  record.Pin
	told chan struct{}
	// answered says that the pod has shown a key, or said that nothing listens yet.
	answered atomic.Bool
}

// pair exchanges keys through the provider, whose stream it keeps if it gets no better one.
func (d *Dialer) pair(ctx context.Context, t Target) (Conn, error) {
	// With the same secret, pairing again takes nothing from others who hold the pin.
	secret := cmp.Or(t.Pin.Secret, rand.Text())
	p := &pairing{self: direct.NewIdentity(secret), pin: record.Pin{PodUID: t.PodUID, Address: t.Address, Secret: secret}, told: make(chan struct{})}
	trying, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	handshake := begin(func() (Conn, error) {
		defer giveUp()
		return p.shakeHands(trying, d)
	})

	conn, err := d.exec(ctx, t)
	if err == nil {
		err = p.exchangeKeys(ctx, conn)
	}
	if err != nil {
		giveUp()
		handshake.abandon()
		if errors.Is(err, errUnpairable) {
			return d.exec(ctx, t)
		}
		return Conn{}, err
	}

	time.AfterFunc(lateTime, giveUp)
	if p.answered.Load() {
		select {
		case r := <-handshake:
			if r.err != nil {
				return conn, nil
			}
			_ = conn.Close()
			return r.conn, nil
		case <-time.After(finishTime):
		}
	}
	conn.Late = handshake.abandon()
	return conn, nil
}

var errUnpairable = errors.New("the runner takes no direct connections")

// exchangeKeys closes stream if it fails.
func (p *pairing) exchangeKeys(ctx context.Context, stream io.ReadWriteCloser) error {
	stop := context.AfterFunc(ctx, func() { _ = stream.Close() })
	key, err := p.self.Pair(stream)
	if !stop() {
		err = ctx.Err()
	}
	if err == nil {
		p.pin.Runner = string(key)
		close(p.told)
		return nil
	}
	if _ = stream.Close(); errors.Is(err, io.EOF) {
		return errUnpairable
	}
	return fmt.Errorf("exchange keys: %w", err)
}

func (p *pairing) shakeHands(ctx context.Context, d *Dialer) (Conn, error) {
	isTold := func() bool {
		select {
		case <-p.told:
			return true
		case <-ctx.Done():
			return false
		}
	}
	paired := func(key direct.Key) bool {
		p.answered.Store(true)
		return isTold() && key == direct.Key(p.pin.Runner)
	}
	stream, err := d.connect(ctx, p.pin.Address, p.self, paired)
	if errors.Is(err, syscall.ECONNREFUSED) {
		p.answered.Store(true)
	}
	if err != nil && isTold() {
		// The runner may not have started by the first try. It has now.
		stream, err = d.connect(ctx, p.pin.Address, p.self, paired)
	}
	if err != nil {
		return Conn{}, err
	}
	return Conn{ReadWriteCloser: stream, Pin: p.pin}, nil
}

func (d *Dialer) connect(ctx context.Context, address string, self direct.Identity, paired func(direct.Key) bool) (net.Conn, error) {
	raw, err := d.Connect(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return self.Greet(ctx, raw, paired)
}
