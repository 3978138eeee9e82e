package files

import (
	"os"

	"github.com/lullwake/lullwake/internal/wire"
)

// Spool gathers content for an outcome: in memory while it is small, and then on the volume.
type Spool struct {
	workspace *Workspace
	small     []byte
	// file has no name, so nothing is left of it however the runner ends.
	file *os.File
	size int64
}

// NewSpool returns an empty one.
func (w *Workspace) NewSpool() *Spool { return &Spool{workspace: w} }

func (s *Spool) Write(b []byte) (int, error) {
	if s.file == nil && len(s.small)+len(b) <= wire.MaxInlineResults {
		s.small = append(s.small, b...)
	} else if err := s.spill(); err != nil {
		return 0, err
	} else if _, err := s.file.WriteAt(b, s.size); err != nil {
		return 0, err
	}
	s.size += int64(len(b))
	return len(b), nil
}

func (s *Spool) spill() error {
	if s.file != nil {
		return nil
	}
	file, err := os.CreateTemp(s.workspace.staging(), tempPrefix)
	if err != nil {
		return err
	}
	_ = os.Remove(file.Name())
	if _, err := file.Write(s.small); err != nil {
		_ = file.Close()
		return err
	}
	s.file, s.small = file, nil
	return nil
}

// Size is how much it holds.
func (s *Spool) Size() int64 { return s.size }

// Truncate takes back all after the first size bytes.
func (s *Spool) Truncate(size int64) {
	if s.size = size; s.file == nil {
		s.small = s.small[:size]
	}
}

// Bytes returns the content, or nil if it is not small.
func (s *Spool) Bytes() []byte { return s.small }

// Download takes the content over.
func (s *Spool) Download() (*Download, error) {
	if err := s.spill(); err != nil {
		return nil, err
	}
	info, err := s.file.Stat()
	if err != nil {
		return nil, err
	}
	d := &Download{Length: s.size, Size: info.Size(), Modified: info.ModTime().UnixNano(), file: s.file}
	s.file = nil
	return d, nil
}

// Close frees what no Download has taken.
func (s *Spool) Close() {
	if s.file != nil {
		_ = s.file.Close()
	}
}
