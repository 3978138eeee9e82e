package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

const giveSync = "Give every NATS server jetstream { sync_interval: always }."

// varz is what a NATS server's monitoring port says of it.
type varz struct {
	ID        string `json:"server_id"`
	Name      string `json:"server_name"`
	Cluster   struct{ Name string }
	JetStream struct {
		Config struct {
			SyncAlways   bool          `json:"sync_always"`
			SyncInterval time.Duration `json:"sync_interval"`
		}
	}
}

// fsync needs the monitoring ports, as a server tells its clients nothing of it.
func (n natsExam) fsync(ctx context.Context) {
	switch {
	case len(n.NATSMonitors) > 0:
	case n.DevLog != "":
		n.report.on("fsync", "", pass("lullwake dev syncs every write"))
	default:
		n.report.on("fsync", "", warn("it is not known whether NATS syncs every write; if not, a power cut can lose events or run work twice",
			giveSync+" To check, name each one's monitoring port:\nlullwake doctor nats --nats-monitor-url http://HOST:8222"))
	}
	for _, monitor := range n.NATSMonitors {
		server, err := n.readVarz(ctx, monitor)
		var verdict Finding
		switch config := server.JetStream.Config; {
		case err != nil:
			verdict = fail("cannot read the monitoring port: "+err.Error(), "Give the server http_port: 8222, and check --nats-monitor-url.")
		case server.ID != n.conn.ConnectedServerId() && (server.Cluster.Name == "" || server.Cluster.Name != n.conn.ConnectedClusterName()):
			verdict = fail("that monitoring port is another NATS's", "Check --nats-monitor-url.")
		case !config.SyncAlways:
			verdict = warn(fmt.Sprintf("it syncs only every %s, so a power cut can lose events or run work twice", config.SyncInterval), giveSync)
		default:
			verdict = pass("it syncs every write")
		}
		n.report.on("fsync", server.Name, verdict)
	}
}

func (n natsExam) readVarz(ctx context.Context, monitor string) (server varz, err error) {
	ctx, cancel := context.WithTimeout(ctx, n.Timeout)
	defer cancel()
	address, err := url.JoinPath(monitor, "varz")
	if err != nil {
		// The error would quote a password.
		return server, errors.New("it is not a URL such as http://HOST:8222")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return server, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return server, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return server, errors.New(response.Status)
	}
	err = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&server)
	return server, err
}
