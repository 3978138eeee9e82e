package auth

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
)

// Sign returns a text's signatures for a purpose, one by each secret. The first is the one to hand out.
func (a *Authority) Sign(purpose, text string) (signatures []string) {
	for _, key := range a.keys {
		mac := hmac.New(sha256.New, key)
		// No sealed grant's signed part has a NUL.
		mac.Write([]byte(purpose + "\x00" + text))
		signatures = append(signatures, base64.RawURLEncoding.EncodeToString(mac.Sum(nil)))
	}
	return signatures
}
