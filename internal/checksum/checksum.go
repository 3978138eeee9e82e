// Package checksum has the two sums by which large content is checked. SHA-256 is for other people's
// programs. It would be an eighth of the work of a copy, so between Lullwake's own there is XXH64.
package checksum

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"

	"github.com/cespare/xxhash/v2"
)

// Sum is that of the bytes that have been written to it.
type Sum struct{ hash.Hash }

// SHA256 returns an empty one.
func SHA256() Sum { return Sum{sha256.New()} }

// XXH64 returns an empty one.
func XXH64() Sum { return Sum{xxhash.New()} }

// Like returns an empty sum of the kind that [Sum.Hex] has spelled.
func Like(spelled string) Sum {
	if len(spelled) == hex.EncodedLen(sha256.Size) {
		return SHA256()
	}
	return XXH64()
}

// Hex is in lower case.
func (s Sum) Hex() string { return hex.EncodeToString(s.Sum(nil)) }
