// Package routetable shows the gateway's routes to the test module, without making them public API.
package routetable

// Route is what a client can tell of a route.
type Route struct {
	Pattern string
	Public  bool
	Query   []string
}

// Gateway returns every route on the gateway's own origin. It is nil unless services/gateway is
// imported, so a test that forgets to fails rather than checking no routes.
var Gateway func() []Route
