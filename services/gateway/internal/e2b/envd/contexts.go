package envd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/lullwake/lullwake/internal/store"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/services/gateway/internal/problem"
)

// maxContexts bounds those that are never removed. Far fewer can be running.
const maxContexts = 64

// codeContext describes an interpreter. Its id is its language, a hyphen and its name.
type codeContext struct {
	ID       string `json:"id"`
	Language string `json:"language"`
	Cwd      string `json:"cwd"`
}

func contextOf(p events.Process) codeContext {
	return codeContext{p.Language + "-" + p.Context, p.Language, p.Cwd}
}

func (c *call) readJSON(into any) error {
	err := json.NewDecoder(http.MaxBytesReader(nil, c.r.Body, maxMessage)).Decode(into)
	if err != nil && !errors.Is(err, io.EOF) {
		return badBody(err)
	}
	return nil
}

func languageOf(given string) (string, error) {
	language := cmp.Or(strings.ToLower(strings.TrimSpace(given)), events.LanguagePython)
	if !served(language) {
		return "", problem.New(http.StatusBadRequest, events.ReasonUnsupported,
			"the language %.40q is not supported, only python and bash; run other languages as commands", given)
	}
	return language, nil
}

func served(language string) bool {
	return language == events.LanguagePython || language == events.LanguageBash
}

// interpreter returns the one with a context's id. A default one starts when it is first used, and any other must be running.
func (c *call) interpreter(ctx context.Context, id string) (events.Interpreter, error) {
	language, name, _ := strings.Cut(id, "-")
	wanted := events.Interpreter{Language: language, Context: name}
	if served(language) && name == events.DefaultContext {
		return wanted, nil
	}
	running, err := c.processes(ctx, events.ProcessList{}, events.ProcessInterpreter)
	if err == nil && !slices.ContainsFunc(running, func(p events.Process) bool { return p.Interpreter == wanted }) {
		err = notFound("the context %.100q does not exist, or its interpreter has died and it needs a restart", id)
	}
	return wanted, err
}

func (c *call) createContext() error {
	var in struct{ Language, Cwd string }
	if err := c.readJSON(&in); err != nil {
		return err
	}
	language, err := languageOf(in.Language)
	if err != nil {
		return err
	}
	ctx, name := c.r.Context(), events.Interpreter{Language: language, Context: uuid.NewString()}
	if result, err := c.do(ctx, &events.CodeRun{Interpreter: name, Cwd: c.path(in.Cwd), Queue: overtake}); failedAs(err, events.ReasonNotFound) {
		return problem.BadRequest("%s", result.Message)
	} else if err != nil {
		return err
	}
	running, err := c.processes(ctx, events.ProcessList{}, events.ProcessInterpreter)
	for _, p := range running {
		if p.Interpreter == name {
			return c.keepContext(ctx, p)
		}
	}
	return cmp.Or(err, error(problem.New(http.StatusInternalServerError, events.ReasonInterpreterExited, "the interpreter ended as soon as it had started")))
}

// keepContext answers with a new context, once it can be restarted.
func (c *call) keepContext(ctx context.Context, p events.Process) error {
	err := c.editWatchers(ctx, func(kept *store.Watchers) error {
		kept.Contexts = append(kept.Contexts[max(0, len(kept.Contexts)-maxContexts+1):], store.Context{Interpreter: p.Interpreter, Cwd: p.Cwd})
		return nil
	})
	if err != nil {
		return err
	}
	return c.reply(contextOf(p))
}

// listContexts always has Python's default, as on E2B, where that starts with the sandbox.
func (c *call) listContexts() error {
	running, err := c.processes(c.r.Context(), events.ProcessList{}, events.ProcessInterpreter)
	if err != nil {
		return err
	}
	first := events.Process{Interpreter: events.Interpreter{}.WithDefaults(), Cwd: "~"}
	if !slices.ContainsFunc(running, func(p events.Process) bool { return p.Interpreter == first.Interpreter }) {
		running = slices.Insert(running, 0, first)
	}
	contexts := make([]codeContext, len(running))
	for i, p := range running {
		contexts[i] = contextOf(p)
	}
	return c.reply(contexts)
}

// remade is [call.interpreter] that also finds one which was made here and has died. cwd is where that began.
func (c *call) remade(ctx context.Context, id string) (name events.Interpreter, cwd string, err error) {
	name, err = c.interpreter(ctx, id)
	if p, ok := errors.AsType[*problem.Problem](err); !ok || p.Code != events.ReasonNotFound {
		return name, "", err
	}
	kept, unread := c.Store.Watchers(ctx, c.Session.Address())
	for _, made := range kept.Contexts {
		if made.Interpreter == name {
			return name, made.Cwd, nil
		}
	}
	return name, "", cmp.Or(unread, err)
}

func (c *call) removeContext() error {
	ctx := c.r.Context()
	name, _, err := c.remade(ctx, c.r.PathValue("id"))
	if err != nil {
		return err
	}
	if _, err := c.do(ctx, &events.CodeEnd{Interpreter: name, Queue: overtake}); err != nil && !failedAs(err, events.ReasonNotFound) {
		return err
	}
	err = c.editWatchers(ctx, func(kept *store.Watchers) error {
		kept.Contexts = slices.DeleteFunc(kept.Contexts, func(made store.Context) bool { return made.Interpreter == name })
		return nil
	})
	if err != nil {
		return err
	}
	return c.reply(nil)
}

func (c *call) restartContext() error {
	name, cwd, err := c.remade(c.r.Context(), c.r.PathValue("id"))
	if err != nil {
		return err
	}
	if _, err := c.do(c.r.Context(), &events.CodeRun{Interpreter: name, Cwd: cwd, Restart: true, Queue: overtake}); err != nil {
		return err
	}
	return c.reply(nil)
}
