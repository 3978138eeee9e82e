package auth

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/lullwake/lullwake/pkg/events"
)

// sealedPrefix tells the gateway's own credentials from an issuer's JWTs.
const sealedPrefix = "lws_"

// Bearer is the purpose of a sealed grant that is a bearer token.
const Bearer = "bearer"

type sealed struct {
	Purpose string `json:"aud"`
	Expires int64  `json:"exp"`
	Tenant  string `json:"tenant"`
	Session string `json:"session"`
	Hash    string `json:"fromToken,omitempty"`
	Issuer  string `json:"fromIssuer,omitempty"`
	Subject string `json:"sub,omitempty"`
	Lasting bool   `json:"lasting,omitempty"`
	// Scopes is left out for all of them.
	Scopes events.Scopes `json:"scopes,omitempty"`
}

// audience differs for a grant that lacks a scope, so that a release that knows of none refuses it.
func (s sealed) audience(purpose string) string {
	if s.Scopes != 0 {
		return "scoped " + purpose
	}
	return purpose
}

func sealingKey(secret string) []byte {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte("lullwake sealed grants"))
	return mac.Sum(nil)
}

// concealingKey keeps encryption from sharing a key with signatures.
func concealingKey(sealing []byte) []byte { return sealingKey(string(sealing)) }

// Seal makes a credential of a grant from [Grant.Narrow] or [Grant.ForLife]. It opens for the same purpose only.
func (a *Authority) Seal(purpose string, g Grant) (string, error) {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.HS256, Key: a.keys[0]}, nil)
	if err != nil {
		return "", err
	}
	return serialize(jwt.Signed(signer), purpose, g)
}

// Conceal is [Authority.Seal] for a credential that strangers will hold, who are not to learn whose it is.
func (a *Authority) Conceal(purpose string, g Grant) (string, error) {
	encrypter, err := jose.NewEncrypter(jose.A256GCM, jose.Recipient{Algorithm: jose.DIRECT, Key: concealingKey(a.keys[0])}, nil)
	if err != nil {
		return "", err
	}
	return serialize(jwt.Encrypted(encrypter), purpose, g)
}

func serialize(builder jwt.Builder, purpose string, g Grant) (string, error) {
	s := sealed{Expires: g.Expires.Unix(), Tenant: g.Tenant, Session: g.Session, Hash: g.hash, Issuer: g.issuer, Subject: g.subject, Lasting: g.lasting}
	if g.Scopes == 0 {
		return "", errors.New("a grant has no scope")
	} else if g.Scopes != events.AllScopes {
		s.Scopes = g.Scopes
	}
	s.Purpose = s.audience(purpose)
	text, err := builder.Claims(s).Serialize()
	return sealedPrefix + text, err
}

// Open returns the grant in a credential that was sealed or concealed for purpose and is still good.
func (a *Authority) Open(purpose, credential string) (Grant, error) {
	text := strings.TrimPrefix(credential, sealedPrefix)
	concealed := strings.Count(text, ".") > 2
	token, err := jwt.ParseSigned(text, []jose.SignatureAlgorithm{jose.HS256})
	if concealed {
		token, err = jwt.ParseEncrypted(text, []jose.KeyAlgorithm{jose.DIRECT}, []jose.ContentEncryption{jose.A256GCM})
	}
	if err != nil {
		return Grant{}, refuse("the token is malformed")
	}
	for _, key := range a.keys {
		if concealed {
			key = concealingKey(key)
		}
		var s sealed
		if token.Claims(key, &s) != nil {
			continue
		}
		if s.Purpose != s.audience(purpose) {
			return Grant{}, refuse("the token is for another use")
		}
		g := Grant{Tenant: s.Tenant, Session: s.Session, Expires: time.Unix(s.Expires, 0).UTC(), hash: s.Hash, issuer: s.Issuer, subject: s.Subject, lasting: s.Lasting}
		g.Scopes = cmp.Or(s.Scopes, events.AllScopes)
		// It loses what its root has lost.
		if root, ok := a.listed(g.hash); ok && root.Scopes.HasAny(g.Scopes) {
			g.Scopes &= root.Scopes
		}
		_, err = a.check(g)
		return g, err
	}
	return Grant{}, refuse("the token was not signed with this gateway's key")
}
