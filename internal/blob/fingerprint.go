package blob

import (
	"context"
	"encoding/hex"
	"hash"

	"github.com/cespare/xxhash/v2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lullwake/lullwake/pkg/events"
)

// SHA-256 would be a third of the work of a reader that keeps up. So the entry of an offered object has a
// second checksum, ten times as fast, which its writer has taken of the same bytes.

const fingerprintKey = "lullwake-xxh64"

// NewFingerprint returns that checksum of no bytes.
func NewFingerprint() hash.Hash { return xxhash.New() }

// HasFingerprint reports whether the entry of an offered object has both its SHA-256 and this fingerprint.
func (b Bucket) HasFingerprint(ctx context.Context, object events.Object, fingerprint hash.Hash) (bool, error) {
	info, err := b.entry(ctx, object.Name)
	if err != nil {
		return false, err
	}
	sum, err := jetstream.DecodeObjectDigest(info.Digest)
	return err == nil && hex.EncodeToString(sum) == object.SHA256 && info.Metadata[fingerprintKey] == hex.EncodeToString(fingerprint.Sum(nil)), nil
}
