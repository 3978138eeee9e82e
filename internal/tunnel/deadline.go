package tunnel

import "time"

type deadline struct {
	at    time.Time
	timer *time.Timer
}

func (d *deadline) passed() bool { return !d.at.IsZero() && !time.Now().Before(d.at) }

// SetDeadline is that of [net.Conn].
func (s *Stream) SetDeadline(t time.Time) error { return s.setDeadlines(t, &s.readBy, &s.writeBy) }

// SetReadDeadline is that of [net.Conn].
func (s *Stream) SetReadDeadline(t time.Time) error { return s.setDeadlines(t, &s.readBy) }

// SetWriteDeadline is that of [net.Conn].
func (s *Stream) SetWriteDeadline(t time.Time) error { return s.setDeadlines(t, &s.writeBy) }

func (s *Stream) setDeadlines(t time.Time, deadlines ...*deadline) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range deadlines {
		if d.timer != nil {
			d.timer.Stop()
		}
		if *d = (deadline{at: t}); !t.IsZero() {
			d.timer = time.AfterFunc(time.Until(t), s.wake)
		}
	}
	return nil
}
