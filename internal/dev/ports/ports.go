// Package ports finds loopback ports for child processes, which must be told a number.
//
// A port that the kernel picked may be given to any outgoing connection before the child binds
// it, or while the child restarts. So ports come from below the kernel's range, in blocks, and
// a listener on a block's first port keeps other users of this package out of it.
package ports

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// PerBlock is the number of ports that a block offers.
const PerBlock = stride - 1

const (
	lowest = 20000
	stride = 10
	blocks = 1000
)

// Block is a run of reserved ports.
type Block struct {
	base  int
	guard net.Listener
}

// Reserve takes the block whose Base is preferred if that is free, and any other if not.
func Reserve(preferred int) (*Block, error) {
	var err error
	for attempt := range 100 {
		base := lowest + stride*rand.IntN(blocks)
		if attempt == 0 && preferred != 0 {
			base = preferred
		}
		var block *Block
		if block, err = reserve(base); err == nil {
			return block, nil
		}
	}
	return nil, fmt.Errorf("find free loopback ports: %w", err)
}

func reserve(base int) (*Block, error) {
	guard, err := net.Listen("tcp", Address(base))
	if err != nil {
		return nil, err
	}
	block := &Block{base: base, guard: guard}
	for i := range PerBlock {
		probe, err := net.Listen("tcp", Address(block.Port(i)))
		if err == nil {
			err = probe.Close()
		}
		if err != nil {
			return nil, errors.Join(err, block.Close())
		}
	}
	return block, nil
}

// Address returns host:port for a loopback port.
func Address(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// Base identifies the block.
func (b *Block) Base() int { return b.base }

// Port returns the block's i-th port, for i below PerBlock.
func (b *Block) Port(i int) int { return b.base + 1 + i }

// Close gives the block up.
func (b *Block) Close() error { return b.guard.Close() }
