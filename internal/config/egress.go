package config

// Egress is what a profile's sandboxes may reach through the proxy.
type Egress struct {
	// Routes are by name.
	Routes map[string]Route
}

// Route is a credential route: the proxy adds a secret that the sandbox never has.
type Route struct {
	// Variable gets the route's base URL in the sandbox.
	Variable string
	// Placeholder, if set, is a variable that gets a dummy value, for clients that insist on a key.
	Placeholder string
}
