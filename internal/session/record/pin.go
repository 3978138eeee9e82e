package record

// Pin lets any worker connect to one pod's runner at its address, and know that it has. It is zero
// for a pod that was not reached there. It holds a secret, so it is kept in NATS and nowhere else.
type Pin struct {
	PodUID  string `json:"podUid"`
	Address string `json:"address"`
	// Runner is the runner's public key. Secret makes the workers' key, which no other runner accepts.
	Runner string `json:"runner"`
	Secret string `json:"secret"`
}

// String leaves out the keys.
func (p Pin) String() string { return "the pin of " + p.Address }

// SetPin notes how the runner was last reached. To lose that costs only another pairing.
func (e *Editor) SetPin(pin Pin) { e.Pin, e.unsaved = pin, e.unsaved || pin != e.Pin }
