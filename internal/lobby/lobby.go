// Package lobby bounds the memory that a server spends on callers who have yet to show who they are.
//
// A full lobby refuses nobody, since whoever filled it could then keep everyone else out. It makes
// room, at the cost of the source that takes the most, whose oldest guest goes first. A real caller
// is admitted long before it is the oldest, even behind the same proxy as a flood.
package lobby

import (
	"container/list"
	"net"
	"net/netip"
	"strings"
	"sync"
)

// Room suits a process that may use 512 MiB. It holds about 4,000 silent connections.
const Room = 128 << 20

// Lobby is safe for concurrent use.
type Lobby struct {
	mu      sync.Mutex
	free    int
	sources map[string]*source
}

type source struct {
	name string
	size int
	// guests are oldest first.
	guests list.List
}

// Guest is a connection or a request.
type Guest struct {
	lobby  *Lobby
	source *source
	evict  func()
	size   int
	// place is nil once it has left.
	place *list.Element
}

// New returns a lobby with room for so many bytes.
func New(room int) *Lobby { return &Lobby{free: room, sources: map[string]*source{}} }

// Enter adds a guest, which has no size until it grows. evict must end what it waits for.
func (l *Lobby) Enter(from string, evict func()) *Guest {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sources[from] == nil {
		l.sources[from] = &source{name: from}
	}
	g := &Guest{lobby: l, source: l.sources[from], evict: evict}
	g.place = g.source.guests.PushBack(g)
	return g
}

// Grow counts more bytes against a guest that is still there, and evicts others, or it, to find them.
func (g *Guest) Grow(size int) {
	l := g.lobby
	var evicted []*Guest
	l.mu.Lock()
	if g.place != nil {
		g.resize(size)
	}
	for l.free < 0 {
		oldest := l.largest().guests.Front().Value.(*Guest)
		oldest.remove()
		evicted = append(evicted, oldest)
	}
	l.mu.Unlock()
	for _, other := range evicted {
		other.evict()
	}
}

// Leave may be called more than once.
func (g *Guest) Leave() {
	g.lobby.mu.Lock()
	defer g.lobby.mu.Unlock()
	if g.place != nil {
		g.remove()
	}
}

func (g *Guest) resize(change int) {
	g.size += change
	g.source.size += change
	g.lobby.free -= change
}

func (g *Guest) remove() {
	g.resize(-g.size)
	g.source.guests.Remove(g.place)
	if g.place = nil; g.source.guests.Len() == 0 {
		delete(g.lobby.sources, g.source.name)
	}
}

func (l *Lobby) largest() (largest *source) {
	for _, s := range l.sources {
		if largest == nil || s.size > largest.size {
			largest = s
		}
	}
	return largest
}

// Source is the IPv4 address in a host with or without a port, or the /64 that one IPv6 client has
// to itself. It is empty for anything else.
func Source(host string) string {
	if bare, _, err := net.SplitHostPort(host); err == nil {
		host = bare
	}
	address, err := netip.ParseAddr(strings.Trim(host, "[]"))
	switch address = address.Unmap(); {
	case err != nil:
		return ""
	case address.Is6():
		return netip.PrefixFrom(address, 64).Masked().String()
	}
	return address.String()
}
