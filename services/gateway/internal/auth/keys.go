package auth

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/rs/zerolog"

	"github.com/lullwake/lullwake/internal/textfile"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	// Keys are read again after keysFresh, or after keysRetry for a token that fits none. While
	// they cannot be read, the last ones serve until keysStale.
	keysRetry = 5 * time.Second
	keysFresh = time.Minute
	keysStale = time.Hour

	fetchTimeout = 5 * time.Second
	maxKeysSize  = 1 << 20
)

// A redirect could lead from https to http.
var fetcher = &http.Client{
	Timeout:       fetchTimeout,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// keySource is a file or a URL.
type keySource struct{ file, url string }

// keySet holds the public keys of an issuer.
type keySet struct {
	// reading is held for a whole read, and mu only briefly, so known keys never wait for an issuer.
	reading sync.Mutex
	tried   time.Time

	mu   sync.Mutex
	keys []jose.JSONWebKey
	read time.Time
}

// anyKey reports whether one of the source's keys fits.
func (a *Authority) anyKey(ctx context.Context, source keySource, fits func(jose.JSONWebKey) bool) (bool, error) {
	stored, _ := a.keySets.LoadOrStore(source, &keySet{})
	set := stored.(*keySet)
	if keys, age := set.current(); age < keysStale && slices.ContainsFunc(keys, fits) {
		if age < keysFresh || !set.reading.TryLock() {
			return true, nil
		}
	} else {
		set.reading.Lock()
	}
	set.refresh(ctx, source)
	set.reading.Unlock()

	keys, age := set.current()
	if age >= keysStale {
		return false, problem.New(http.StatusServiceUnavailable, "unavailable", "the keys of the token's issuer cannot be read; the gateway's log has the cause")
	}
	return slices.ContainsFunc(keys, fits), nil
}

func (s *keySet) current() (keys []jose.JSONWebKey, age time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keys, time.Since(s.read)
}

func (s *keySet) refresh(ctx context.Context, source keySource) {
	if time.Since(s.tried) < keysRetry {
		return
	}
	// Others wait for this read, so the caller's hanging up must not end it.
	keys, err := source.read(context.WithoutCancel(ctx))
	s.tried = time.Now()
	if err != nil {
		zerolog.Ctx(ctx).Error().Err(err).Str("from", source.file+source.url).Msg("cannot read an issuer's keys")
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys, s.read = keys, s.tried
}

func (s keySource) read(ctx context.Context) ([]jose.JSONWebKey, error) {
	if s.file != "" {
		data, err := textfile.Read(s.file)
		if err != nil {
			return nil, err
		}
		if json.Valid(data) {
			return parseJWKS(data)
		}
		return parsePEM(data)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url, nil)
	if err != nil {
		return nil, err
	}
	response, err := fetcher.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the answer is %s", response.Status)
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxKeysSize))
	if err != nil {
		return nil, err
	}
	return parseJWKS(data)
}

// parseJWKS passes over keys that it does not understand, as RFC 7517 asks.
func parseJWKS(data []byte) (keys []jose.JSONWebKey, err error) {
	var set struct{ Keys []json.RawMessage }
	if json.Unmarshal(data, &set) != nil || set.Keys == nil {
		return nil, errors.New(`it is not a JSON object with "keys"`)
	}
	for _, raw := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func parsePEM(data []byte) (keys []jose.JSONWebKey, err error) {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		key, err := x509.ParsePKIXPublicKey(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("it holds a %s, not a usable PUBLIC KEY", block.Type)
		}
		keys = append(keys, jose.JSONWebKey{Key: key})
	}
	if keys == nil {
		return nil, errors.New("it is neither a JWKS nor PEM public keys")
	}
	return keys, nil
}
