// Package naming derives the names of folders and Kubernetes objects from a sandbox's Ref.
// They are stored formats: a change here loses every sandbox that exists.
package naming

import (
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"strings"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

// Name returns a DNS label that starts with a letter. The readable part is for people. The
// digest keeps apart what differs only in case, in punctuation or past the cut.
func Name(installation string, ref sandbox.Ref) string {
	if ref.Spare != "" {
		return Digested(fmt.Sprintf("lw %.12s spare", ref.Tenant), fmt.Sprintf("%q %q spare %q", installation, ref.Tenant, ref.Spare))
	}
	readable := fmt.Sprintf("lw %.12s %.20s %d", ref.Tenant, ref.Session, ref.Incarnation)
	exact := fmt.Sprintf("%q %q %q %d", installation, ref.Tenant, ref.Session, ref.Incarnation)
	return Digested(readable, exact)
}

// Digested joins what a DNS label can hold of readable to an 80-bit digest of exact.
func Digested(readable, exact string) string {
	const room = 63 - len("-") - 16
	words := strings.FieldsFunc(strings.ToLower(readable), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
	slug := strings.Join(words, "-")
	sum := sha256.Sum256([]byte(exact))
	digest := strings.ToLower(base32.StdEncoding.EncodeToString(sum[:10]))
	return strings.TrimLeft(strings.TrimRight(slug[:min(len(slug), room)], "-")+"-"+digest, "-")
}
