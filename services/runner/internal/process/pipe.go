package process

import "os"

// Unread returns how many bytes are waiting in a pipe.
func Unread(pipe *os.File) (n int, err error) {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return 0, err
	}
	if err := raw.Control(func(fd uintptr) { n, err = unread(int(fd)) }); err != nil {
		return 0, err
	}
	return n, err
}
