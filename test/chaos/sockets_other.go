//go:build !linux

package chaos

import "os"

// The test cluster needs Linux.
type sockets []int

func connectionsOf(*os.Process) sockets { return nil }

func (sockets) close()                        {}
func (sockets) cut() error                    { return errMissed }
func (sockets) deafen() (func() error, error) { return func() error { return nil }, errMissed }
