package api

import "encoding/base64"

// NATS tells a session's worker of each event that it has stored, with the headers alone, so that no
// producer can flood the worker's connection. A small event with a copy of itself there need not be fetched.

const (
	copyHeader = "Lullwake-Copy"
	maxCopied  = 640
)

// AddCopy puts a copy of body among its headers, if it is small.
func AddCopy(header map[string][]string, body []byte) {
	if len(body) <= maxCopied {
		header[copyHeader] = []string{base64.RawURLEncoding.EncodeToString(body)}
	}
}

// CopyIn returns what [AddCopy] has put in the headers of a body of that size, or nil.
func CopyIn(header map[string][]string, size uint64) []byte {
	if copies := header[copyHeader]; len(copies) == 1 && size <= maxCopied {
		if body, err := base64.RawURLEncoding.DecodeString(copies[0]); err == nil && size > 0 && uint64(len(body)) == size {
			return body
		}
	}
	return nil
}
