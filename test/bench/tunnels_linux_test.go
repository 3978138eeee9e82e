package bench

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

const downloadSize = 64 << 20

var runnerLink = flag.String("runner-link", "exec", "the worker's, for Tunnel; direct runs everything in the network of the test cluster's node")

func TestMain(m *testing.M) {
	if flag.Parse(); *runnerLink == "direct" {
		if err := cluster.EnterNode(); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}

// BenchmarkTunnel times a terminal's echo and a port, from the client and through the gateway.
func BenchmarkTunnel(b *testing.B) {
	stack := harness.Start(b, harness.WithGateway(), harness.WithFlags(harness.Worker, "--runner-link", *runnerLink))
	c, err := client.Connect(stack.NATSURL, "default")
	require.NoError(b, err)
	b.Cleanup(c.Close)
	session := c.Session("bench")
	port := serveLarge(b, session)
	download := func(ctx context.Context) error {
		conn, err := session.Dial(ctx, port)
		if err != nil {
			return err
		}
		defer conn.Close()
		if _, err = io.WriteString(conn, "GET /large HTTP/1.0\r\n\r\n"); err != nil {
			return err
		}
		return drain(conn)
	}
	pids := map[string]int{"worker": stack.Worker.Pid(), "gateway": stack.Gateway.Pid(), "nats": stack.NATS.Pid(), "client": os.Getpid()}
	if !harness.OnKubernetes {
		pids["runner"], err = strconv.Atoi(strings.TrimSpace(run(b, session, "echo $PPID")))
		require.NoError(b, err)
	}

	b.Run("keystroke", func(b *testing.B) { echoKeys(b, session) })
	b.Run("connect", func(b *testing.B) {
		for b.Loop() {
			conn, err := session.Dial(b.Context(), port)
			require.NoError(b, err)
			require.NoError(b, conn.Close())
		}
	})
	b.Run("download", func(b *testing.B) { timeDownloads(b, pids, download) })
	b.Run("gateway", func(b *testing.B) {
		timeDownloads(b, pids, func(ctx context.Context) error {
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("%s/v1/sessions/bench/ports/%d/large", stack.HTTPURL, port), nil)
			require.NoError(b, err)
			request.Header.Set("Authorization", "Bearer "+stack.Token)
			response, err := http.DefaultClient.Do(request)
			require.NoError(b, err)
			defer response.Body.Close()
			return drain(response.Body)
		})
	})
	b.Run("keystroke-in-download", func(b *testing.B) {
		ctx, stop := context.WithCancel(b.Context())
		var downloading sync.WaitGroup
		defer downloading.Wait()
		defer stop()
		downloading.Go(func() {
			for ctx.Err() == nil {
				if err := download(ctx); err != nil && ctx.Err() == nil {
					b.Error(err)
					return
				}
			}
		})
		echoKeys(b, session)
	})
}

// serveLarge returns a port of the sandbox's loopback that has /large. A local sandbox shares ours.
func serveLarge(b *testing.B, session *client.Session) int {
	if harness.OnKubernetes {
		run(b, session, fmt.Sprintf("head -c %d /dev/urandom > large && httpd -p 127.0.0.1:8080", downloadSize))
		return 8080
	}
	run(b, session, "true")
	large := make([]byte, downloadSize)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(len(large)))
		_, _ = w.Write(large)
	}))
	b.Cleanup(server.Close)
	return server.Listener.Addr().(*net.TCPAddr).Port
}

func drain(r io.Reader) error {
	// The wrapper hides Discard's own small buffer.
	n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, r, make([]byte, 256<<10))
	if err == nil && n < downloadSize {
		return fmt.Errorf("only %d bytes came", n)
	}
	return err
}

// timeDownloads also reports what each process spends on a GiB, and the worker's peak memory.
func timeDownloads(b *testing.B, pids map[string]int, download func(context.Context) error) {
	before := map[string]time.Duration{}
	for name, pid := range pids {
		before[name] = harness.CPUTime(b, pid)
	}
	b.SetBytes(downloadSize)
	for b.Loop() {
		require.NoError(b, download(b.Context()))
	}
	for name, pid := range pids {
		b.ReportMetric((harness.CPUTime(b, pid)-before[name]).Seconds()*(1<<30)/downloadSize/float64(b.N), name+"-s/GiB")
	}
	b.ReportMetric(harness.MemoryMiB(b, pids["worker"], "VmHWM"), "worker-MiB")
}

func echoKeys(b *testing.B, session *client.Session) {
	terminal, err := session.Terminal(b.Context(), client.TerminalOptions{Command: events.Command{Line: "stty raw -echo; printf .; cat"}})
	require.NoError(b, err)
	defer terminal.Close()
	key := make([]byte, 1)
	_, err = terminal.Read(key)
	for err == nil && b.Loop() {
		if _, err = terminal.Write(key); err == nil {
			_, err = terminal.Read(key)
		}
	}
	require.NoError(b, err)
}
