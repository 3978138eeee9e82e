// Package mask hides secrets in output as it streams.
//
// It holds nothing back, which a terminal could not afford: the first bytes of a secret pass, and
// each byte that goes on matching becomes a star. So lengths and offsets stay as they were.
package mask

import (
	"bytes"
	"slices"
	"sync"
)

const (
	// shown is how much of a secret passes. It must tell a secret from other text, and give none of it away.
	shown = 16
	// remembered outlasts the life of any key that is replaced on schedule.
	remembered = 32
)

// Secrets are what to hide. The zero value has none. It is safe for concurrent use.
type Secrets struct {
	mu  sync.Mutex
	all [][]byte
}

// Add keeps the earlier ones too, since a running process may still hold them.
func (s *Secrets) Add(secrets []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := slices.Clone(s.all)
	for _, secret := range secrets {
		if len(secret) > shown {
			all = slices.DeleteFunc(all, func(known []byte) bool { return string(known) == secret })
			all = append(all, []byte(secret))
		}
	}
	s.all = all[max(0, len(all)-remembered):]
}

func (s *Secrets) list() [][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.all
}

// Hide returns a masked copy of something whole.
func (s *Secrets) Hide(b []byte) []byte {
	b = bytes.Clone(b)
	s.NewStream().Hide(b)
	return b
}

// Stream masks one run of bytes, however it is cut.
type Stream struct {
	secrets *Secrets
	// recent is the end of what came before, unmasked.
	recent []byte
}

// NewStream returns a stream that also hides the secrets that are added later.
func (s *Secrets) NewStream() *Stream { return &Stream{secrets: s} }

// Hide masks the stream's next bytes in place.
func (s *Stream) Hide(next []byte) {
	secrets := s.secrets.list()
	if len(secrets) == 0 {
		return
	}
	text, before, longest := append(s.recent, next...), len(s.recent), 0
	for _, secret := range secrets {
		longest = max(longest, len(secret))
		for start := 0; ; start++ {
			found := bytes.Index(text[start:], secret[:shown])
			if found < 0 {
				break
			}
			start += found
			for i := start + shown; i < min(len(text), start+len(secret)) && text[i] == secret[i-start]; i++ {
				if i >= before {
					next[i-before] = '*'
				}
			}
		}
	}
	s.recent = text[:copy(text, text[max(0, len(text)-longest):])]
}
