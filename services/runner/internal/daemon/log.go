package daemon

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
)

const (
	// maxLog is the size at which a log replaces the one before it, which ends in ".1".
	maxLog  = 1 << 20
	maxTail = 1 << 10
)

// log is a bounded file, whose end is also kept in memory. Writing never fails, because a full
// volume must not stop the program.
type log struct {
	path string

	mu   sync.Mutex
	tail []byte
}

func (l *log) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tail = append(l.tail, b[max(0, len(b)-maxTail):]...)
	l.tail = l.tail[:copy(l.tail, l.tail[max(0, len(l.tail)-maxTail):])]

	// It is opened each time, since a command may remove it to make room.
	if info, err := os.Stat(l.path); err != nil {
		_ = os.MkdirAll(filepath.Dir(l.path), 0o700)
	} else if info.Size()+int64(len(b)) > maxLog && os.Rename(l.path, l.path+".1") != nil {
		return len(b), nil
	}
	if f, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		_, _ = f.Write(b)
		_ = f.Close()
	}
	return len(b), nil
}

// LogEnd returns the last that was written to the log.
func (d *Daemon) LogEnd() string {
	d.log.mu.Lock()
	defer d.log.mu.Unlock()
	return strings.TrimSpace(strings.ToValidUTF8(string(d.log.tail), ""))
}
