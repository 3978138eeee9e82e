//go:build !linux

package cluster

// Inside runs f. Only Linux has networks other than the process's own.
func (n Network) Inside(f func() error) error {
	if n != "" {
		return errNotLinux
	}
	return f()
}
