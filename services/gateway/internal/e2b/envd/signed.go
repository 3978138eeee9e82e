package envd

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	signatureParameter  = "signature"
	expirationParameter = "signature_expiration"
)

var operations = map[string]string{http.MethodGet: "read", http.MethodHead: "read", http.MethodPost: "write"}

// Signed returns a test of whether a sandbox's token made the signature in a request's URL. That
// covers the path, the user, the expiry, and whether the file is read or written.
func Signed(r *http.Request) (fits func(token string) bool, err error) {
	query, method := r.URL.Query(), r.Method
	if method == http.MethodOptions {
		method = r.Header.Get("Access-Control-Request-Method")
	}
	encoded, versioned := strings.CutPrefix(query.Get(signatureParameter), "v1_")
	signature, err := base64.RawStdEncoding.DecodeString(encoded)
	if err != nil || !versioned || len(signature) != sha256.Size || r.URL.Path != "/files" || operations[method] == "" {
		return nil, badSignature("the signature is malformed, or is not for a request like this")
	}
	before, after := query.Get("path")+":"+operations[method]+":"+query.Get("username")+":", ""
	if query.Has(expirationParameter) {
		seconds, err := strconv.ParseInt(query.Get(expirationParameter), 10, 64)
		if err != nil || seconds < time.Now().Unix() {
			return nil, badSignature("the signature has expired")
		}
		after = ":" + strconv.FormatInt(seconds, 10)
	}
	return func(token string) bool {
		sum := sha256.Sum256([]byte(before + token + after))
		return subtle.ConstantTimeCompare(sum[:], signature) == 1
	}, nil
}

func badSignature(why string) error {
	return problem.New(http.StatusUnauthorized, "unauthorized", "%s", why)
}

// shareWithPages lets any page use a signed URL, which is what they are for. The URL is the whole
// credential, so a page gains nothing by its browser's.
func shareWithPages(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Has(signatureParameter) {
		w.Header().Set("Access-Control-Allow-Origin", "*")
	}
}

func (c *call) preflight() error {
	shareWithPages(c.w, c.r)
	c.w.Header().Set("Access-Control-Allow-Headers", "*")
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}
