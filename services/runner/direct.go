package runner

import (
	"errors"
	"io"
	"net"
	"strconv"

	"github.com/lullwake/lullwake/internal/direct"
)

// listenForWorkers opens the port that the template names, if any. Without it, they use the socket.
func (r *runner) listenForWorkers(port string) {
	if port == "" || r.sharedHost {
		return
	}
	inner, err := net.Listen("tcp", net.JoinHostPort("", port))
	if err == nil {
		if r.direct, err = direct.Listen(inner); err != nil {
			_ = inner.Close()
		}
	}
	if err != nil {
		r.log.Warn().Err(err).Msg("cannot listen on " + direct.PortVariable + "=" + strconv.Quote(port) + ", so workers will come in through pods/exec")
	}
}

func (r *runner) isDirectPort(port int) bool {
	return r.direct != nil && port == r.direct.Addr().(*net.TCPAddr).Port
}

func (r *runner) pair(stream io.ReadWriter) error {
	if r.direct == nil {
		return errors.New("this runner has no port")
	}
	return r.direct.Pair(stream)
}
