package leader

import (
	"strconv"

	"github.com/nats-io/nats.go"
)

// Header returns a header's last value, since those that the server adds come after any that were stored.
func Header(msg *nats.Msg, name string) (value string, present bool) {
	values := msg.Header.Values(name)
	if len(values) == 0 {
		return "", false
	}
	return values[len(values)-1], true
}

// Number is [Header] for a number. One that is malformed is zero.
func Number(msg *nats.Msg, name string) (n uint64, present bool) {
	value, present := Header(msg, name)
	n, _ = strconv.ParseUint(value, 10, 64)
	return n, present
}
