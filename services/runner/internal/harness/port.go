package harness

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
)

// Runners that share a host take their harnesses' ports from below the range that the kernel
// hands out. The harness must bind its own port, so a runner holds the UDP port of the same
// number instead, and that keeps other runners away even while the harness is down.
const (
	firstSharedPort = 12000
	sharedPorts     = 4000
)

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// ReservePort returns a free port that no other runner on the host takes until hold is closed.
func ReservePort() (port int, hold io.Closer, err error) {
	start := rand.IntN(sharedPorts)
	for i := range sharedPorts {
		port = firstSharedPort + (start+i)%sharedPorts
		if hold, err = net.ListenPacket("udp4", loopback(port)); err != nil {
			continue
		}
		// Binding to see whether it is free would lend the port to any process forked meanwhile.
		conn, refused := net.Dial("tcp4", loopback(port))
		if refused != nil {
			return port, hold, nil
		}
		_, _ = conn.Close(), hold.Close()
	}
	return 0, nil, fmt.Errorf("no port from %d to %d is free for the harness", firstSharedPort, firstSharedPort+sharedPorts-1)
}

// Reserved reports whether some runner on the host holds port.
func Reserved(port int) bool {
	if port < firstSharedPort || port >= firstSharedPort+sharedPorts {
		return false
	}
	hold, err := net.ListenPacket("udp4", loopback(port))
	return err != nil || hold.Close() != nil
}
