package gateway

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/events"
)

// pages returns the names on each page of a list.
func (c caller) pages(query string) (pages [][]string) {
	c.t.Helper()
	for after := ""; ; {
		var page api.ListPage
		c.get("/v1/sessions?" + query + "&after=" + after).is(http.StatusOK).into(&page)
		var found []string
		for _, status := range page.Sessions {
			found = append(found, status.Session)
		}
		if found != nil {
			pages = append(pages, found)
		}
		if after = page.Next; after == "" {
			return pages
		}
	}
}

func TestListAndStatus(t *testing.T) {
	c := calling(t).as("listed")
	run := rand.Text()
	a, b, closed, d := "a"+run, "b"+run, "c"+run, "d"+run
	for _, name := range []string{b, a, d, closed} {
		team := cmp.Or(map[string]string{b: "x=y, z"}[name], "red")
		s := c.probe("listed", name)
		s.OK(s.Send(&events.SessionOpen{Labels: map[string]string{"run": run, "team": team}}))
	}
	closing := c.probe("listed", closed)
	closing.OK(closing.Send(&events.SessionClose{}))
	undisturbed := asleep(t, c.probe("listed", d))
	closing.Await("the records", func() bool {
		return c.get(pathOf(closed)).field("state") == "closed" && c.get(pathOf(d)).field("state") == "suspended"
	})

	for query, want := range map[string][][]string{
		"":                                {{a, b, closed, d}},
		"limit=3":                         {{a, b, closed}, {d}},
		"limit=2":                         {{a, b}, {closed, d}},
		"limit=2&label=team=red":          {{a, closed}, {d}},
		"label=team%3Dx%3Dy%2C+z":         {{b}},
		"label=team=blue":                 nil,
		"state=suspended":                 {{d}},
		"limit=1&state=suspended,closed":  {{closed}, {d}},
		"state=closed&state=suspended":    {{closed, d}},
		"state=closed&label=team=x=y,+z":  nil,
		"state=suspended&label=team=red&": {{d}},
		"prefix=b":                        {{b}},
		"search=TEAM=X":                   {{b}},
		"profile=default&limit=3":         {{a, b, closed}, {d}},
		"profile=other":                   nil,
		"order=oldest&limit=3":            {{b, a, d}, {closed}},
		"order=newest&limit=2":            {{closed, d}, {a, b}},
		"openedAfter=2200-01-01":          nil,
		"order=newest&openedAfter=" + c.get(pathOf(a)).field("openedAt"): {{closed, d}},
	} {
		assert.Equal(t, want, c.pages("label=run="+run+"&"+query), query)
	}
	narrowed := c.narrowed(d)
	assert.Equal(t, [][]string{{d}}, narrowed.pages("limit=1"))
	assert.Empty(t, narrowed.pages("state=idle"))
	assert.Empty(t, narrowed.pages("label=team=blue"))
	var all, own struct{ Totals map[events.State]int }
	c.get("/v1/sessions?totals&limit=1&state=failed").is(http.StatusOK).into(&all)
	narrowed.get("/v1/sessions?totals").is(http.StatusOK).into(&own)
	assert.Positive(t, all.Totals[events.StateClosed])
	assert.Equal(t, map[events.State]int{events.StateSuspended: 1}, own.Totals)

	var status events.Status
	c.get(pathOf(d)).is(http.StatusOK).into(&status)
	assert.Equal(t, map[string]string{"run": run, "team": "red"}, status.Labels)
	assert.Equal(t, []string{"listed", d, "default"}, []string{status.Tenant, status.Session, status.Profile})
	undisturbed()

	for query, cause := range map[string]string{
		"state=asleep": `unknown state "asleep"`, "label=team": "name=value", "label=a=1&label=a=2": "name of its own", "limit=0": "limit", "limit=1001": "limit",
		"order=size": "order must be", "order=newest&after=a": "in the same order", "openedAfter=soon": "openedAfter must be", "search=%00": "control",
	} {
		c.get("/v1/sessions?"+query).problem(http.StatusBadRequest, "bad_request", cause)
	}
}
