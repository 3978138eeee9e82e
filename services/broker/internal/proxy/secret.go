package proxy

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpguts"

	"github.com/lullwake/lullwake/internal/catalog"
)

const (
	maxSecretSize = 16 << 10
	maxErrorSize  = 1 << 20
	mask          = "[secret]"
)

// secret is a route's, for one request.
type secret struct {
	// header is the value that is sent.
	header string
	// forms are the ways in which an upstream is likely to quote it.
	forms []string
}

// readSecret reads the file at each request, which costs little and is never out of date.
func (x *exchange) readSecret(route catalog.Route) (secret, *refusal) {
	var missing []error
	for _, file := range route.SecretFiles {
		name := x.proxy.options.Catalog.Path(file.For(x.caller.Address))
		content, err := os.ReadFile(name)
		if errors.Is(err, fs.ErrNotExist) {
			missing = append(missing, err)
			continue
		}
		if x.proxy.options.Catalog.Withholds(file, x.caller.Address) {
			missing = append(missing, fmt.Errorf("%s is another route's, hook's or tenant's", name))
			continue
		}
		text := strings.TrimSpace(string(content))
		if err == nil && (text == "" || len(text) > maxSecretSize || strings.ContainsFunc(text, unicode.IsControl)) {
			err = fmt.Errorf("%s must hold one line of up to %d bytes", name, maxSecretSize)
		}
		if err != nil {
			// The next file may have a secret that can do more than this session should.
			return secret{}, deny(reasonNoSecret, "the proxy cannot use the secret of the route %q", x.route).because(err)
		}
		return newSecret(route, text), nil
	}
	return secret{}, deny(reasonNoSecret, "the route %q has no secret for this session", x.route).because(errors.Join(missing...))
}

func newSecret(route catalog.Route, text string) secret {
	s, plain := secret{header: text}, []string{text}
	if route.Username != "" {
		s.header = base64.StdEncoding.EncodeToString([]byte(route.Username + ":" + text))
		plain = []string{strings.TrimRight(s.header, "="), text}
	}
	if route.Scheme != "" {
		s.header = route.Scheme + " " + s.header
	}
	for _, form := range plain {
		quoted, _ := json.Marshal(form)
		inJSON := string(quoted[1 : len(quoted)-1])
		s.forms = append(s.forms, form, url.QueryEscape(form), url.PathEscape(form), inJSON, strings.ReplaceAll(inJSON, "/", `\/`))
	}
	s.forms = slices.Compact(s.forms)
	return s
}

func (s secret) masked(text string) string {
	for _, form := range s.forms {
		text = strings.ReplaceAll(text, form, mask)
	}
	return text
}

func (s secret) maskHeader(header http.Header) {
	// A cookie that the secret has earned may be as good as the secret.
	header.Del("Set-Cookie")
	for _, values := range header {
		for i, value := range values {
			values[i] = s.masked(value)
		}
	}
}

// maskBody is for redirects and errors, which tend to quote what they were given. Other bodies are
// streams, in which holding back what might be the secret's start would give it away, byte by byte.
func (s secret) maskBody(answer *http.Response) {
	if answer.StatusCode < http.StatusMultipleChoices || answer.StatusCode == http.StatusNotModified || answer.Request.Method == http.MethodHead {
		return
	}
	body, ok := readError(answer)
	answer.Body.Close()
	if !ok {
		body = []byte("lullwake: the upstream's answer could not be searched for the secret, so it is left out\n")
		answer.Header.Set("Content-Type", "text/plain; charset=utf-8")
	}
	body = []byte(s.masked(string(body)))
	answer.Body, answer.ContentLength, answer.Trailer = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	answer.Header.Del("Content-Encoding")
	answer.Header.Set("Content-Length", strconv.Itoa(len(body)))
}

func readError(answer *http.Response) (body []byte, ok bool) {
	var from io.Reader = answer.Body
	switch encoding := strings.ToLower(strings.Join(answer.Header["Content-Encoding"], ",")); {
	case answer.ContentLength == 0:
		return nil, true
	case encoding == "gzip":
		unzipped, err := gzip.NewReader(from)
		if err != nil {
			return nil, false
		}
		from = unzipped
	case encoding != "" && encoding != "identity":
		return nil, false
	}
	body, err := io.ReadAll(io.LimitReader(from, maxErrorSize+1))
	return body, err == nil && len(body) <= maxErrorSize
}

// acceptOnlyGzip asks for no encoding that maskBody cannot read.
func acceptOnlyGzip(header http.Header) {
	encoding := "identity"
	if httpguts.HeaderValuesContainsToken(header["Accept-Encoding"], "gzip") {
		encoding = "gzip"
	}
	header.Set("Accept-Encoding", encoding)
}
