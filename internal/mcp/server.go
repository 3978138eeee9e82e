// Package mcp offers a tenant's sessions to a model as Model Context Protocol tools.
package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lullwake/lullwake/internal/version"
	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
)

// Scope is what a caller may reach.
type Scope struct {
	// Client is the connection of the caller's tenant.
	Client *client.Client
	// Session, if set, is the only session that the tools know of.
	Session string
	// Lacks has the scopes that the caller's token does not. Their tools are neither listed nor run.
	Lacks events.Scopes
	// Refused, if set, is told of each call that is refused for those, since no session hears of it.
	Refused func(session string, err error)
}

func (s Scope) tellIfRefused(c *call, err error) {
	if _, refused := errors.AsType[*events.ScopeError](err); !refused || s.Refused == nil {
		return
	}
	var session string
	if c.session != nil {
		session = c.session.Address().Session
	}
	s.Refused(session, err)
}

func (s Scope) scopes() events.Scopes { return events.AllScopes &^ s.Lacks }

// ServeStdio serves one client until its input or ctx ends, and cancels the calls then in progress.
func ServeStdio(ctx context.Context, scope Scope, in io.ReadCloser, out io.Writer) error {
	transport := &sdk.IOTransport{Reader: in, Writer: unclosed{out}}
	return newServer(scope.Session != "").Run(withCaller(ctx, scope, func() {}), transport)
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

// A caller reaches the tools through the context, of which the SDK passes on only the values.
type caller struct {
	Scope
	present   context.Context
	keepAlive func()
}

type callerKey struct{}

func withCaller(ctx context.Context, scope Scope, keepAlive func()) context.Context {
	return context.WithValue(ctx, callerKey{}, caller{scope, ctx, keepAlive})
}

const (
	aboutSandboxes = `The sandbox sleeps when idle and wakes by itself on the next call. Files in its workspace ` +
		`(the default folder, and $HOME) last until the session is closed; processes are frozen while it dozes, and end when it suspends. ` +
		`Calls on a session run one at a time, so start long commands in the background.`
	aboutMany = `These tools work in remote sandboxes, one for each named session, and not on the user's machine. ` +
		`The first bash, run_code or write call on a new name makes its sandbox. `
	aboutOne = `These tools work in one remote sandbox, and not on the user's machine. `
)

type server struct {
	*sdk.Server
	narrowed bool
	// needs has, for each tool, the scopes of which any one may use it.
	needs map[string]events.Scopes
}

func newServer(narrowed bool) server {
	instructions := aboutMany + aboutSandboxes
	if narrowed {
		instructions = aboutOne + aboutSandboxes
	}
	about := &sdk.Implementation{Name: "lullwake", Title: "Lullwake", Version: version.String()}
	s := server{narrowed: narrowed, needs: map[string]events.Scopes{}, Server: sdk.NewServer(about, &sdk.ServerOptions{
		Instructions: instructions,
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
	})}
	add(s, bashTool, events.ScopeExec, bash)
	add(s, runCodeTool, events.ScopeExec, runCode)
	add(s, outputTool, events.ScopeExec|events.ScopeRead, output)
	add(s, inputTool, events.ScopeExec, ifExists(input))
	add(s, processesTool, events.ScopeExec, ifExists(processes))
	add(s, cancelTool, events.ScopeExec, ifExists(cancelCommand))
	add(s, readTool, events.ScopeFiles, ifExists(read))
	add(s, writeTool, events.ScopeFiles, write)
	add(s, editTool, events.ScopeFiles, ifExists(edit))
	add(s, listTool, events.ScopeFiles, ifExists(list))
	add(s, sessionStatusTool, events.ScopeRead, sessionStatus)
	add(s, sessionOpenTool, events.ScopeManage, sessionOpen)
	add(s, sessionSuspendTool, events.ScopeManage, sessionSuspend)
	add(s, sessionCloseTool, events.ScopeManage, sessionClose)
	add(s, snapshotTool, events.ScopeManage, ifExists(takeSnapshot))
	add(s, rollbackTool, events.ScopeManage, ifExists(rollback))
	add(s, snapshotListTool, events.ScopeRead, snapshotList)
	add(s, snapshotDeleteTool, events.ScopeManage, snapshotDelete)
	if !narrowed {
		add(s, sessionListTool, events.ScopeRead, sessionList)
	}
	s.AddReceivingMiddleware(s.listUsable)
	return s
}

// listUsable keeps a model from trying tools that its token would refuse.
func (s server) listUsable(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		result, err := next(ctx, method, request)
		if listed, ok := result.(*sdk.ListToolsResult); ok && err == nil {
			scopes := ctx.Value(callerKey{}).(caller).scopes()
			listed.Tools = slices.DeleteFunc(slices.Clone(listed.Tools), func(tool *sdk.Tool) bool { return !scopes.HasAny(s.needs[tool.Name]) })
		}
		return result, err
	}
}

// target is part of the arguments of each tool that works on a session.
type target struct {
	Session string `json:"session" jsonschema:"The session's name: 1 to 128 of A-Z a-z 0-9 _ -"`
}

func (t target) sessionName() string { return t.Session }

// A renderer is a structured result with a form that reads better than its JSON. Clients show a
// model one or the other, so each is complete.
type renderer interface{ render() *sdk.CallToolResult }

func add[In, Out any](s server, tool sdk.Tool, needs events.Scopes, run action[In, Out]) {
	s.needs[tool.Name] = needs
	tool.InputSchema, tool.OutputSchema = inputSchema[In](s.narrowed), schemaFor[Out]()
	sdk.AddTool(s.Server, &tool, func(ctx context.Context, request *sdk.CallToolRequest, in In) (*sdk.CallToolResult, Out, error) {
		from := ctx.Value(callerKey{}).(caller)
		c := newCall(from.Scope, in)
		if err := from.scopes().NeedAny("the tool "+tool.Name, needs); err != nil {
			from.tellIfRefused(c, err)
			var none Out
			return nil, none, err
		}
		var reporting sync.WaitGroup
		defer reporting.Wait()
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(from.present, func() { cancel(context.Cause(from.present)) })()

		reporting.Go(func() { c.reportProgress(ctx, request, from.keepAlive) })
		out, err := run(ctx, c, in)
		if err != nil {
			from.tellIfRefused(c, err)
			return nil, out, explain(err)
		}
		if r, ok := any(out).(renderer); ok {
			return r.render(), out, nil
		}
		return nil, out, nil
	})
}

func schemaFor[T any]() *jsonschema.Schema {
	state := &jsonschema.Schema{Type: "string", Description: fmt.Sprintf("One of %s; %s is waiting for quota", events.States(), events.StateQueued)}
	schema, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{reflect.TypeFor[events.State](): state}})
	if err != nil {
		panic(err) // The types are fixed.
	}
	return schema
}

func inputSchema[In any](narrowed bool) *jsonschema.Schema {
	schema := schemaFor[In]()
	if narrowed {
		isSession := func(name string) bool { return name == "session" }
		delete(schema.Properties, "session")
		schema.Required = slices.DeleteFunc(schema.Required, isSession)
		schema.PropertyOrder = slices.DeleteFunc(schema.PropertyOrder, isSession)
	}
	for _, property := range schema.Properties {
		// Several model APIs refuse a list of types, which is how Go's nil is described.
		if len(property.Types) == 2 && property.Types[0] == "null" {
			property.Type, property.Types = property.Types[1], nil
		}
	}
	return schema
}

var (
	readOnly    = &sdk.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}
	destructive = &sdk.ToolAnnotations{DestructiveHint: new(true), OpenWorldHint: new(false)}
	// destructiveOnce is for a tool that does no more when it is called again.
	destructiveOnce = &sdk.ToolAnnotations{DestructiveHint: new(true), OpenWorldHint: new(false), IdempotentHint: true}
)

func textResult(text string) *sdk.CallToolResult {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: text}}}
}
