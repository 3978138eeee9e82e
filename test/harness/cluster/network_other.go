//go:build !linux

package cluster

import "io"

// Inside runs f. Only Linux has networks other than the process's own.
func (n Network) Inside(f func() error) error {
	if n != "" {
		return errNotLinux
	}
	return f()
}

// NewNetwork needs Linux.
func NewNetwork() (Network, io.Closer, error) { return "", nil, errNotLinux }
