package record

// Stamp is embedded in each stored value.
type Stamp struct {
	Version int `json:"version"`
	// Revision is the one that was last read or written, and zero for a new key.
	Revision uint64 `json:"-"`
}

// Stamped gives the store the stamp of any value.
func (s *Stamp) Stamped() *Stamp { return s }
