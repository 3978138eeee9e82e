package gateway

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/lullwake/lullwake/internal/await"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/auth"
	"github.com/lullwake/lullwake/services/gateway/internal/lasting"
	"github.com/lullwake/lullwake/services/gateway/internal/ports"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	// linkTTL is how soon a link that does not last must be opened.
	linkTTL     = 2 * time.Minute
	maxLinkName = 128
	// openingPause is between looks at a session whose first event is waiting.
	openingPause = 20 * time.Millisecond
)

type linkRequest struct {
	Port      int              `json:"port"`
	Path      string           `json:"path"`
	TTL       *events.Duration `json:"ttl"`
	Localhost bool             `json:"localhost"`
	Lasting   bool             `json:"lasting"`
	Name      string           `json:"name"`
}

func (r linkRequest) check() error {
	switch _, err := url.Parse(r.Path); {
	case r.Port < 1 || r.Port > math.MaxUint16:
		return problem.BadRequest("the port must be a number from 1 to 65535")
	case err != nil || r.Path != "" && r.Path[0] != '/':
		return problem.BadRequest("the path must be that of a URL, and start with /")
	case r.Name != "" && !r.Lasting:
		return problem.BadRequest("only a lasting link has a name")
	case len(r.Name) > maxLinkName || strings.ContainsFunc(r.Name, unicode.IsControl):
		return problem.BadRequest("the name must be one line of at most %d bytes", maxLinkName)
	case r.Lasting && r.TTL != nil && time.Duration(*r.TTL) < time.Second:
		return problem.BadRequest("ttl must be at least 1s; without it a lasting link lasts as long as its session")
	}
	return nil
}

// linkReply describes a link. Only its maker is told the URL, which would give a token that soon
// ends a way in that does not.
type linkReply struct {
	ID        string    `json:"id,omitempty"`
	Name      string    `json:"name,omitempty"`
	URL       string    `json:"url,omitempty"`
	Origin    string    `json:"origin"`
	Port      int       `json:"port"`
	CreatedAt time.Time `json:"createdAt"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

func (g *gateway) describeLink(session events.Address, link store.Link) linkReply {
	return linkReply{
		ID: link.ID, Name: link.Name, Origin: g.Ports.of(labelOf(session, link.Port)), Port: link.Port,
		CreatedAt: link.CreatedAt, ExpiresAt: link.ExpiresAt,
	}
}

func (g *gateway) makeLink(c *call) error {
	if g.Ports.String() == "" {
		return problem.New(http.StatusNotImplemented, "no_ports_origin", "this gateway has no --ports-origin, so browsers cannot reach sandboxes")
	}
	var request linkRequest
	if err := c.readJSON(&request, `{"port": 3000, "path": "/"}`); err != nil {
		return err
	}
	if err := request.check(); err != nil {
		return err
	}
	session := c.session.Address()
	link := store.Link{Name: request.Name, Port: request.Port, CreatedAt: time.Now().UTC().Truncate(time.Second)}
	if request.Lasting {
		link.ID = lasting.NewID()
	}
	query := terms{link: link.ID, localhost: request.Localhost}.values()
	query.Set("to", cmp.Or(request.Path, "/"))
	ticket, err := c.ticket(request, query)
	if err != nil {
		return err
	}
	ticket.Scopes, link.ExpiresAt = events.ScopePorts, ticket.Expires
	sealed, err := g.authority.Conceal(ticketPurpose(labelOf(session, link.Port), query), ticket)
	if err != nil {
		return err
	}
	if request.Lasting {
		if err := g.keepLink(c, link); err != nil {
			return err
		}
	}
	if err := g.record(c, events.AuditEntry{Action: events.ActionLinkCreate, ID: link.ID, Port: link.Port}); err != nil {
		return err
	}
	query.Set("ticket", sealed)
	reply := g.describeLink(session, link)
	reply.URL = reply.Origin + enterPath + "?" + query.Encode()
	return c.reply(http.StatusOK, reply)
}

// ticket returns the grant for a link's URL. Where its cookie is to last longer, query is told until when.
func (c *call) ticket(request linkRequest, query url.Values) (auth.Grant, error) {
	grant, session := c.grant, c.session.Address().Session
	switch {
	case request.Lasting && request.TTL == nil:
		grant.Session = session
		return grant, nil
	case request.Lasting:
		return grant.Narrow(session, time.Duration(*request.TTL)), nil
	}
	visit, err := c.narrow(request.TTL)
	query.Set("until", strconv.FormatInt(visit.Expires.Unix(), 10))
	return visit.Narrow(session, linkTTL), err
}

// keepLink waits for a session whose first event, such as the command that starts the server, is on its way.
func (g *gateway) keepLink(c *call, link store.Link) error {
	for ctx := c.within(backendTimeout); ; {
		err := g.links.Add(ctx, c.session.Address(), link)
		if errors.Is(err, client.ErrSessionClosed) {
			return ports.Explain(err)
		} else if !errors.Is(err, client.ErrNotFound) {
			return err
		}
		if err := g.mustExist(c); err != nil {
			return err
		}
		if !await.Sleep(ctx, openingPause) {
			return client.ErrUnavailable
		}
	}
}

func (g *gateway) listLinks(c *call) error {
	links, err := g.links.List(c.within(backendTimeout), c.session.Address())
	if err != nil {
		return err
	}
	described := []linkReply{}
	for _, link := range links {
		described = append(described, g.describeLink(c.session.Address(), link))
	}
	return c.reply(http.StatusOK, map[string]any{"links": described})
}

func (g *gateway) revokeLink(c *call) error {
	link, err := g.links.Revoke(c.within(backendTimeout), c.session.Address(), c.r.PathValue("link"))
	if err != nil {
		return err
	}
	entry := events.AuditEntry{Action: events.ActionLinkRevoke, ID: link.ID, Port: link.Port}
	if err := g.record(c, entry); store.NoAuditRoom(err) {
		store.LogUnaudited(c.r.Context(), err, c.entry(entry))
	} else if err != nil {
		return err
	}
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}
