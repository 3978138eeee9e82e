package runner

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"
)

const (
	// probePatience outlasts one lost packet, which TCP sends again after a second.
	probePatience = 2 * time.Second
	// listenLimit ends a listener whose doctor has gone without a word.
	listenLimit = 2 * time.Minute
)

// probe is how lullwake doctor learns what a sandbox can connect to. It prints a line for each
// address, in order: the address, and "open" or "shut". It sends nothing over a connection.
func probe(listen bool, addresses []string) error {
	if listen {
		return listenForProbes()
	}
	for _, address := range addresses {
		if _, err := netip.ParseAddrPort(address); err != nil {
			return fmt.Errorf("%q is not an IP address and port", address)
		}
	}
	verdicts := make([]string, len(addresses))
	var dials sync.WaitGroup
	for i, address := range addresses {
		dials.Go(func() {
			verdicts[i] = "shut"
			if conn, err := net.DialTimeout("tcp", address, probePatience); err == nil {
				verdicts[i] = "open"
				_ = conn.Close()
			}
		})
	}
	dials.Wait()
	for i, address := range addresses {
		fmt.Println(address, verdicts[i])
	}
	return nil
}

// listenForProbes accepts nothing itself: the kernel completes the handshakes.
func listenForProbes() error {
	listener, err := net.Listen("tcp", ":0")
	if err != nil {
		return err
	}
	defer listener.Close()
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	ctx, end := context.WithTimeout(context.Background(), listenLimit)
	go func() {
		defer end()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	<-ctx.Done()
	return nil
}
