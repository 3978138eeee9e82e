// Package webhook turns a signed delivery from a third party into an event for a session.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/textfile"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// Secrets reads a hook's keys afresh, so that they can be rotated, with locate finding each file.
// One that cannot be used is logged, and the others serve.
func Secrets(ctx context.Context, hook catalog.Hook, locate func(string) string) (keys [][]byte, err error) {
	add := func(from, secret string, err error) {
		var key []byte
		if err == nil {
			key, err = keyOf(hook.Signature, secret)
		}
		if err != nil {
			zerolog.Ctx(ctx).Error().Err(err).Str("hook", hook.Name).Str("from", from).Msg("cannot use a hook's secret")
			return
		}
		keys = append(keys, key)
	}
	for _, name := range hook.SecretFiles {
		content, err := os.ReadFile(locate(name))
		add(name, string(content), err)
	}
	for _, name := range hook.SecretVariables {
		add("$"+name, os.Getenv(name), nil)
	}
	if keys == nil {
		return nil, problem.New(http.StatusServiceUnavailable, "unavailable", "the hook has no usable secret; the gateway's log has the cause")
	}
	return keys, nil
}

func keyOf(signature, secret string) (key []byte, err error) {
	// A variable is decoded too: it is often filled from a file.
	text, _ := io.ReadAll(textfile.Reader(strings.NewReader(secret))) // Neither reader fails.
	secret = strings.TrimSpace(string(text))
	key = []byte(secret)
	if signature == catalog.SignatureStandard {
		if key, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimPrefix(secret, "whsec_"), "=")); err != nil {
			return nil, errors.New("it is not whsec_ followed by base64")
		}
	}
	if len(key) == 0 {
		return nil, errors.New("it is empty")
	}
	return key, nil
}

// Open returns the delivery in a request, if one of keys has signed it.
func Open(hook catalog.Hook, keys [][]byte, header http.Header, body []byte, now time.Time) (*Delivery, error) {
	if hook.Signature == catalog.SignatureGitHub {
		return openGitHub(hook, keys, header, body)
	}
	return openStandard(hook, keys, header, body, now)
}

// openGitHub names the delivery after its payload. GitHub signs nothing else, so whoever has seen
// a delivery can send it again under any X-GitHub-Delivery. That header counts only where equal
// payloads are different requests.
func openGitHub(hook catalog.Hook, keys [][]byte, header http.Header, body []byte) (*Delivery, error) {
	text, ok := strings.CutPrefix(header.Get("X-Hub-Signature-256"), "sha256=")
	signature, err := hex.DecodeString(text)
	if !ok || err != nil {
		return nil, refuse("the header X-Hub-Signature-256 is missing or malformed: give the webhook a secret")
	}
	if !signed(keys, [][]byte{signature}, "", body) {
		return nil, refuse("the signature fits none of the hook's secrets")
	}
	if bytes.HasPrefix(body, []byte("payload=")) {
		form, err := url.ParseQuery(string(body))
		if err != nil {
			return nil, problem.BadRequest("the form is malformed: %v", err)
		}
		body = []byte(form.Get("payload"))
	}
	sum := sha256.Sum256(body)
	d := &Delivery{hook: hook, id: hex.EncodeToString(sum[:16]), event: header.Get("X-GitHub-Event"), body: body}
	if d.event == "" {
		return nil, problem.BadRequest("the header X-GitHub-Event is missing")
	}
	if err := d.parse(); err != nil {
		return nil, err
	}
	if guid := header.Get("X-GitHub-Delivery"); guid != "" && d.namedByHeader() {
		sum = sha256.Sum256(append(sum[:], guid...))
		d.id = hex.EncodeToString(sum[:16])
	}
	return d, nil
}

// namedByHeader holds by default for a dispatch, which has no id or time. It goes by the signed
// payload as well as by the event's name, or any delivery could be passed off as one.
func (d *Delivery) namedByHeader() bool {
	if d.hook.IdentifyBy != "" {
		return d.hook.IdentifyBy == catalog.IdentifyByDelivery
	}
	_, inputs := d.payload["inputs"]
	_, clientPayload := d.payload["client_payload"]
	return d.event == "workflow_dispatch" && inputs || d.event == "repository_dispatch" && clientPayload
}

func openStandard(hook catalog.Hook, keys [][]byte, header http.Header, body []byte, now time.Time) (*Delivery, error) {
	id, timestamp := header.Get("Webhook-Id"), header.Get("Webhook-Timestamp")
	var signatures [][]byte
	for entry := range strings.FieldsSeq(strings.Join(header.Values("Webhook-Signature"), " ")) {
		text, ok := strings.CutPrefix(entry, "v1,")
		if signature, err := base64.StdEncoding.DecodeString(text); ok && err == nil {
			signatures = append(signatures, signature)
		}
	}
	seconds, err := strconv.ParseInt(timestamp, 10, 64)
	switch {
	case id == "" || err != nil || signatures == nil:
		return nil, refuse("a delivery needs the headers webhook-id, webhook-timestamp in seconds, and webhook-signature with a v1 signature")
	case !signed(keys, signatures, fmt.Sprintf("%s.%s.", id, timestamp), body):
		return nil, refuse("the signature fits none of the hook's secrets")
	case now.Sub(time.Unix(seconds, 0)).Abs() > hook.Tolerance:
		return nil, refuse("the timestamp is more than %s from now", hook.Tolerance)
	}
	d := &Delivery{hook: hook, id: id, body: body}
	if err := d.parse(); err != nil {
		return nil, err
	}
	d.event, _ = d.payload["type"].(string)
	return d, nil
}

func signed(keys, signatures [][]byte, prefix string, body []byte) bool {
	return slices.ContainsFunc(keys, func(key []byte) bool {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(prefix))
		mac.Write(body)
		want := mac.Sum(nil)
		return slices.ContainsFunc(signatures, func(given []byte) bool { return hmac.Equal(given, want) })
	})
}

func refuse(format string, args ...any) error {
	return problem.New(http.StatusUnauthorized, "bad_signature", format, args...)
}
