package gateway

import (
	"net/http"

	"github.com/lullwake/lullwake/pkg/events"
)

func (g *gateway) metrics(c *call) error {
	samples, err := c.session.Metrics(c.within(backendTimeout))
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, struct {
		Samples []events.Sample `json:"samples"`
	}{samples})
}
