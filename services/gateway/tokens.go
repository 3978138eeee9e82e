package gateway

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/auth"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	defaultTTL = time.Hour
	maxTTL     = 7 * 24 * time.Hour
)

func (g *gateway) describeToken(c *call) error { return c.reply(http.StatusOK, c.grant) }

func (g *gateway) narrowToken(c *call) error {
	var request struct {
		Session string           `json:"session"`
		TTL     *events.Duration `json:"ttl"`
		Scopes  events.Scopes    `json:"scopes"`
	}
	request.Scopes = c.grant.Scopes
	if err := c.readJSON(&request, `{"session": "demo", "ttl": "1h", "scopes": ["read"]}`); err != nil {
		return err
	}
	if err := c.grant.Scopes.Need("the token that was asked for", request.Scopes); err != nil {
		return err
	}
	if err := c.reach(cmp.Or(request.Session, c.grant.Session)); err != nil {
		return err
	}
	grant, err := c.narrow(request.TTL)
	if err != nil {
		return err
	}
	grant.Scopes = request.Scopes
	token, err := g.authority.Seal(auth.Bearer, grant)
	if err != nil {
		return err
	}
	terms := fmt.Sprintf("%s until %s", grant.Scopes, grant.Expires.Format(time.RFC3339))
	if err := g.record(c, events.AuditEntry{Action: events.ActionTokenCreate, ID: auth.CredentialID(token), Text: terms}); err != nil {
		return err
	}
	return c.reply(http.StatusOK, struct {
		Token string `json:"token"`
		auth.Grant
	}{token, grant})
}

// narrow returns the call's grant for its session alone, and for no longer than it has itself.
func (c *call) narrow(asked *events.Duration) (auth.Grant, error) {
	ttl := defaultTTL
	if asked != nil {
		ttl = time.Duration(*asked)
	}
	if ttl < time.Second || ttl > maxTTL {
		return auth.Grant{}, problem.BadRequest("ttl must be from 1s to 7d")
	}
	return c.grant.Narrow(c.session.Address().Session, ttl), nil
}
