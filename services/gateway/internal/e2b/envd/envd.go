// Package envd stands in for the servers that E2B runs inside a sandbox: envd, for processes and
// files, and the code interpreter. Each call becomes events of the sandbox's session, so any replica
// can take any of them.
package envd

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"k8s.io/utils/lru"

	"github.com/lullwake/lullwake/internal/catalog"
	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/e2b"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

const (
	processService    = "/process.Process/"
	filesystemService = "/filesystem.Filesystem/"

	// sandboxUser is E2B's name for the only user that a sandbox has here.
	sandboxUser = "user"
	// maxRemembered bounds the pids and the sessions that a replica remembers.
	maxRemembered = 10_000
)

// Config is what the server needs to know of the gateway.
type Config struct {
	// Store keeps the contexts that were made, the watches that are streamed, and how far polled ones have been read.
	Store   *store.Store
	Catalog *catalog.Catalog
	// Local says that sandboxes are folders on this machine, which has no /home/user or /workspace of theirs.
	Local bool
	// ClientOf is for what is done on nobody's request.
	ClientOf func(tenant string) (*client.Client, error)
}

// Server answers the requests that are for a sandbox. It is safe for concurrent use.
type Server struct {
	Config
	mux *http.ServeMux
	// commands spares each keystroke a listing. What is stale in it shows as a command that has ended.
	commands *lru.Cache
	// profiles has the name of the profile for each life of a session.
	profiles *lru.Cache
}

// route is one method of the API, and the scopes of which it needs any.
type route struct {
	pattern string
	needs   events.Scopes
	serve   func(*call) error
}

func routes() []route {
	return []route{
		serverStream(processService+"Start", events.ScopeExec, (*call).start),
		serverStream(processService+"Connect", events.ScopeExec, (*call).connect),
		unary(processService+"List", events.ScopeExec, (*call).list),
		unary(processService+"SendInput", events.ScopeExec, (*call).sendInput),
		clientStream(processService+"StreamInput", events.ScopeExec, (*call).streamInput),
		unary(processService+"CloseStdin", events.ScopeExec, (*call).closeStdin),
		unary(processService+"Update", events.ScopeExec, (*call).resize),
		unary(processService+"SendSignal", events.ScopeExec, (*call).signal),

		unary(filesystemService+"Stat", events.ScopeFiles, (*call).stat),
		unary(filesystemService+"MakeDir", events.ScopeFiles, (*call).makeDir),
		unary(filesystemService+"Move", events.ScopeFiles, (*call).move),
		unary(filesystemService+"ListDir", events.ScopeFiles, (*call).listDir),
		unary(filesystemService+"Remove", events.ScopeFiles, (*call).remove),
		serverStream(filesystemService+"WatchDir", events.ScopeFiles, (*call).watchDir),
		unary(filesystemService+"CreateWatcher", events.ScopeFiles, (*call).createWatcher),
		unary(filesystemService+"GetWatcherEvents", events.ScopeFiles, (*call).pollWatcher),
		unary(filesystemService+"RemoveWatcher", events.ScopeFiles, (*call).removeWatcher),

		{"GET /files", events.ScopeFiles, (*call).download},
		{"POST /files", events.ScopeFiles, (*call).upload},
		{"OPTIONS /files", events.ScopeFiles, (*call).preflight},

		{"POST /execute", events.ScopeExec, (*call).execute},
		{"POST /contexts", events.ScopeExec, (*call).createContext},
		{"GET /contexts", events.ScopeExec, (*call).listContexts},
		{"DELETE /contexts/{id}", events.ScopeExec, (*call).removeContext},
		{"POST /contexts/{id}/restart", events.ScopeExec, (*call).restartContext},

		{"GET /health", events.AllScopes, (*call).health},
		{"/", events.AllScopes, (*call).unserved},
	}
}

// call is one request to a sandbox.
type call struct {
	*Server
	e2b.Box
	w   http.ResponseWriter
	r   *http.Request
	err error
	// finishing says that no more of the response has to be waited for.
	finishing bool
}

type callKey struct{}

func callIn(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// New returns a server. The caller runs [Server.Sweep].
func New(config Config) *Server {
	s := &Server{Config: config, mux: http.NewServeMux(), commands: lru.New(maxRemembered), profiles: lru.New(maxRemembered)}
	for _, route := range routes() {
		s.mux.HandleFunc(route.pattern, func(_ http.ResponseWriter, r *http.Request) {
			c := callIn(r.Context())
			c.r = r
			if c.err = cmp.Or(c.Scopes.NeedAny(r.URL.Path, route.needs), checkUser(r)); c.err == nil {
				// An SDK that has given up reports a failure, after which a program tries again.
				c.Session = c.Session.Impatient()
				c.err = route.serve(c)
			}
		})
	}
	return s
}

// Serve answers a request whose token is good for box. Its error is for [WriteError], unless the
// response has begun.
func (s *Server) Serve(w http.ResponseWriter, r *http.Request, box e2b.Box) error {
	c := &call{Server: s, Box: box, w: w}
	s.mux.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callKey{}, c)))
	if c.err != nil {
		return c.explain(c.err)
	}
	return nil
}

// WriteError sends a problem in the form that the request's client reads.
func WriteError(w http.ResponseWriter, r *http.Request, p *problem.Problem) {
	if r.URL.Path == processService+"StreamInput" {
		answerEarly(w)
	}
	isRPC := strings.HasPrefix(r.URL.Path, processService) || strings.HasPrefix(r.URL.Path, filesystemService)
	if !isRPC || p.Status == http.StatusBadGateway {
		shareWithPages(w, r)
		e2b.WriteError(w, p)
		return
	}
	_ = connect.NewErrorWriter().Write(w, r, rpcError(p)) // It fails only if the client has gone.
}

func checkUser(r *http.Request) error {
	name, _, _ := r.BasicAuth()
	for _, name := range []string{name, r.URL.Query().Get("username")} {
		if name != "" && name != sandboxUser {
			return problem.New(http.StatusBadRequest, events.ReasonUnsupported,
				"switching to the user %.64q is not supported: a sandbox has one user, so leave that option out, and put what needs root in the template's image", name)
		}
	}
	return nil
}

func (c *call) health() error {
	status, err := c.Check(c.r.Context())
	if err != nil {
		return err
	}
	if !e2b.Running(status) {
		return client.ErrPaused
	}
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}

func (c *call) unserved() error {
	return problem.New(http.StatusNotImplemented, events.ReasonUnsupported,
		"%s %.100q is not supported: only what E2B's SDKs call in a sandbox is", c.r.Method, c.r.URL.Path)
}

// do sends a request whose outcome must be ok.
func (c *call) do(ctx context.Context, request events.Request) (client.Result, error) {
	result, err := c.Session.Do(ctx, request)
	if err != nil {
		return result, err
	}
	return result, result.Err()
}

// overtake is the queue field of what runs beside other work, as everything does on E2B.
var overtake = new(false)

// fileQueue is the queue field of work on files, which under path rules must take turns. Asking for the
// session's own profile would cost a round trip.
func (c *call) fileQueue() *bool {
	if slices.ContainsFunc(c.Catalog.Profiles(c.Session.Address().Tenant), func(p catalog.Profile) bool { return p.Tools.HoldsPaths() }) {
		return nil
	}
	return overtake
}

// path returns what a program's path is in the sandbox. An empty one is the home folder.
func (c *call) path(given string) string {
	if c.Local {
		for _, home := range []string{"/home/" + sandboxUser, "/workspace"} {
			if rest, within := strings.CutPrefix(given, home); within && (rest == "" || rest[0] == '/') {
				return "~" + rest
			}
		}
	}
	return cmp.Or(given, "~")
}
