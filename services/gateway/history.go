package gateway

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/lullwake/lullwake/internal/api"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

func (g *gateway) history(c *call) error {
	var query client.HistoryQuery
	if err := errors.Join(c.sequence("before", &query.Before), c.sequence("after", &query.After), c.number("limit", &query.Limit, api.MaxHistory)); err != nil {
		return err
	}
	history, err := c.session.History(c.within(listTimeout), query)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, history)
}

func (c *call) sequence(name string, into *uint64) (err error) {
	if text := c.query.Get(name); text != "" {
		if *into, err = strconv.ParseUint(text, 10, 64); err != nil {
			return problem.BadRequest("%s must be a sequence from an earlier answer, not %.40q", name, text)
		}
	}
	return nil
}
