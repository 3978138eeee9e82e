package identity

// A credential route's base URL is the proxy's, then KeyPath and the key if the session has one,
// then RoutePath and the route's name.
const (
	KeyPath   = "/keys/"
	RoutePath = "/routes/"
)

// RouteHost is a name that only the proxy answers to. A route's URL there needs no key, which
// comes as it does for any other host, and so is safe for a program to store.
const RouteHost = "lullwake.internal"

// KeyUser is the user name that goes with a key in a proxy's URL. It means nothing.
const KeyUser = "session"
