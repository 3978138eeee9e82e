package identity

// A credential route's base URL is the proxy's, then KeyPath and the key if the session has one,
// then RoutePath and the route's name.
const (
	KeyPath   = "/keys/"
	RoutePath = "/routes/"
)

// KeyUser is the user name that goes with a key in a proxy's URL. It means nothing.
const KeyUser = "session"
