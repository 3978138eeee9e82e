//go:build interop

package interop

import (
	"bytes"
	"context"
	"fmt"
	"image/png"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lullwake/lullwake/pkg/client"
	"github.com/lullwake/lullwake/pkg/events"
	"github.com/lullwake/lullwake/test/harness"
)

// A notebook is a session whose python3 is that of an environment in .ci/python.
type notebook struct {
	*harness.Session
	t      *testing.T
	client *client.Session
}

func newNotebook(t *testing.T, environment string) *notebook {
	t.Parallel()
	stack := shared.Stack(t)
	c, err := client.Connect(stack.NATSURL, "default")
	require.NoError(t, err)
	t.Cleanup(c.Close)
	n := &notebook{Session: stack.NewSession(t), t: t}
	n.client = c.Session(n.Address.Session)
	t.Cleanup(func() { n.Send(&events.SessionClose{Force: true}) })
	n.OK(n.Send(&events.SessionOpen{Env: map[string]string{"PATH": harness.PythonBin(t, environment) + ":/usr/bin:/bin"}}))
	return n
}

// onEachKernel runs a test on the newest ipykernel, and on that of the example template.
func onEachKernel(t *testing.T, test func(t *testing.T, n *notebook)) {
	t.Parallel()
	for _, environment := range []string{"tools", "kernel"} {
		t.Run(environment, func(t *testing.T) { test(t, newNotebook(t, environment)) })
	}
}

func (n *notebook) do(request *events.CodeRun) client.Result {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), harness.Patience)
	defer cancel()
	result, err := n.client.RunCode(ctx, request, nil, nil)
	require.NoError(n.t, err)
	return result
}

func (n *notebook) cell(code string) client.Result { return n.do(&events.CodeRun{Code: code}) }

// value returns the text of a cell's last expression.
func (n *notebook) value(code string) string {
	n.t.Helper()
	result := n.cell(code)
	require.NoError(n.t, result.Err(), "%s: %+v %s", code, result.Error, *result.Stderr)
	require.NotNil(n.t, result.MainResult, code)
	return result.Results[*result.MainResult].Text("text/plain")
}

func TestPythonRunsAsInANotebook(t *testing.T) {
	onEachKernel(t, func(t *testing.T, n *notebook) {
		n.Run("echo 'raise SystemExit(9)' > random.py; echo 'name = \"mine\"' > mine.py")
		first := n.cell("import sys, os, mine\nx = 21\nprint('é', end=''); print('oh', file=sys.stderr); os.system('echo child');")
		require.NoError(t, first.Err())
		assert.Equal(t, "échild\n", *first.Stdout)
		assert.Equal(t, "oh\n", *first.Stderr)
		assert.Equal(t, events.Execution{Results: []events.Display{}, ExecutionCount: 1, NewContext: true}, first.Execution)

		for _, c := range [][2]string{
			{"x * 2, mine.name, __name__", "(42, 'mine', '__main__')"},
			{"_[0]", "42"},
			{"type(get_ipython().kernel).__module__", "'ipykernel.ipkernel'"},
			{"import asyncio\nawait asyncio.sleep(0, 'awaited')", "'awaited'"},
			{"asyncio.run(asyncio.sleep(0, 'run'))", "'run'"},
			{"lines = !echo magic\nlines", "['magic']"},
			{"import multiprocessing as m\nwith m.get_context('fork').Pool(2) as p: r = p.map(abs, [-1, -2])\nr", "[1, 2]"},
			{"sys.stdin.read()", "''"},
		} {
			assert.Equal(t, c[1], n.value(c[0]), c[0])
		}
		assert.Equal(t, "hi\n", strings.ReplaceAll(*n.cell("!echo hi").Stdout, "\r", ""))

		once := n.do(&events.CodeRun{Code: "print(os.getcwd(), os.environ['ONCE'])", Cwd: "/", Env: map[string]string{"ONCE": "1"}})
		assert.Equal(t, "/ 1\n", *once.Stdout)
		assert.Equal(t, "('/', False)", n.value("os.getcwd(), 'ONCE' in os.environ"))

		other := n.do(&events.CodeRun{Code: "x", Interpreter: events.Interpreter{Context: "other"}})
		assert.Contains(t, other.Message, "NameError")
	})
}

func TestPythonGivesValuesToPrograms(t *testing.T) {
	n := newNotebook(t, "tools")
	form := func(code, mimeType string) string {
		result := n.do(&events.CodeRun{Code: code, Values: true})
		require.NoError(t, result.Err(), "%+v", result.Error)
		require.NotEmpty(t, result.Results[0]["text/plain"])
		return string(result.Results[0][mimeType])
	}
	assert.JSONEq(t, `{"1":[0,1],"a":null,"b":2.5}`, form("import numpy as n\n{1: n.arange(2), 'a': float('nan'), 'b': n.float32(2.5)}", "application/json"))
	assert.JSONEq(t, `{"a":[1,2],"t":["2020-01-02T00:00:00",null]}`,
		form("import pandas as p\np.DataFrame({'a': [1, 2], 't': p.to_datetime(['2020-01-02', None])})", events.MIMEColumns))
	for _, unfit := range []string{"[object()]", "ring = []; ring.append(ring); ring", "['x' * 5_000_000]"} {
		assert.Empty(t, form(unfit, "application/json"), unfit)
	}
	assert.Len(t, n.cell("[1]").Results[0], 1, "it was not asked for")
}

func TestPythonsErrorsComeWithTheirTracebacks(t *testing.T) {
	onEachKernel(t, func(t *testing.T, n *notebook) {
		result := n.cell("x = 1\ndef divide(a):\n    return a / 0\nprint('before')\ndivide(x)")
		require.Equal(t, events.ReasonException, result.Reason)
		assert.Equal(t, "before\n", *result.Stdout)
		assert.Equal(t, "ZeroDivisionError: division by zero", result.Error.Name+": "+result.Error.Value)
		assert.Contains(t, result.Error.Traceback, "return a / 0")
		assert.NotContains(t, result.Error.Traceback, "\x1b")

		for code, name := range map[string]string{
			"def (": "SyntaxError", "input()": "StdinNotImplementedError", "raise SystemExit(3)": "SystemExit", "%nonesuch": "UsageError",
			"raise ValueError('\\ud800<' * 10**6)": "ValueError", "def f(): f()\nf()": "RecursionError",
		} {
			result := n.cell(code)
			require.Equal(t, events.ReasonException, result.Reason, code)
			assert.Equal(t, name, result.Error.Name, code)
		}
		assert.Equal(t, "1", n.value("x"))

		crashed := n.cell("import ctypes; ctypes.string_at(0)")
		assert.True(t, crashed.ContextEnded)
		assert.Equal(t, "SIGSEGV", crashed.Signal)
		assert.True(t, n.cell("x").NewContext)
	})
}

func TestAnInterruptKeepsPythonsState(t *testing.T) {
	onEachKernel(t, func(t *testing.T, n *notebook) {
		for i, endless := range []string{"time.sleep(600)", "while True: pass", "await asyncio.sleep(600)", "subprocess.run(['sleep', '600'])", "while True: display(1)"} {
			id := n.Send(&events.CodeRun{Code: fmt.Sprintf("import asyncio, subprocess, time\nx = %d\nprint('started')\n%s", i, endless)})
			n.AwaitOutput(id, "started")
			n.OK(n.Send(&events.Cancel{ID: id}))
			require.Equal(t, events.OutcomeCancelled, n.Result(id).Outcome, endless)
			require.Equal(t, fmt.Sprint(i), n.value("x"), endless)
		}
		brief := new(events.Duration(time.Second))
		late := n.do(&events.CodeRun{Code: "time.sleep(600)", Timeout: brief})
		require.Equal(t, events.OutcomeTimeout, late.Outcome)
		require.Regexp(t, `time.sleep\(600\)\s+KeyboardInterrupt`, late.Error.Traceback)
		n.OK(n.Send(&events.SessionSuspend{Depth: events.DepthDoze}))
		require.Equal(t, "4", n.value("x"))

		deaf := n.Send(&events.CodeRun{Code: "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\nprint('started')\ntime.sleep(600)"})
		n.AwaitOutput(deaf, "started")
		n.OK(n.Send(&events.Cancel{ID: deaf}))
		require.True(t, n.Result(deaf).ContextEnded)
		require.True(t, n.cell("x = 1").NewContext)
		n.OK(n.Send(&events.SessionSuspend{}))
		require.True(t, n.cell("x").NewContext)
	})
}

const plot = "import matplotlib.pyplot as plt\nplt.plot([1, 4, 9])\nplt.show()"

func TestPythonReturnsPlotsAndTablesOfAnySize(t *testing.T) {
	n := newNotebook(t, "tools")
	result := n.cell(plot + "\nimport pandas as pd\npd.DataFrame({'a': [1.5, None]})")
	require.Len(t, result.Results, 2, result.Error)
	picture, err := result.Results[0].Bytes("image/png")
	require.NoError(t, err)
	_, err = png.Decode(bytes.NewReader(picture))
	require.NoError(t, err)
	assert.Equal(t, 1, *result.MainResult)
	assert.Contains(t, result.Results[1].Text("text/html"), "<td>1.5</td>")
	assert.Contains(t, n.cell("plt.bar([1], [2]);").Results[0], "image/png", "a figure is shown without being asked for")

	n.cell("def show(size): display({'text/html': '<' * size}, raw=True)")
	for _, size := range []int{60_000, 200_000, 5_000_000} {
		result = n.cell(fmt.Sprintf("show(%d)", size))
		require.Len(t, result.Results, 1, size)
		assert.Len(t, result.Results[0].Text("text/html"), size)
	}
	result = n.cell("show(17_000_000); 'small'")
	assert.Equal(t, 1, result.ResultsOmitted)
	assert.Equal(t, "'small'", result.Results[*result.MainResult].Text("text/plain"))
}

func TestAPythonWithoutTheKernelIsToldWhatToInstall(t *testing.T) {
	result := newNotebook(t, "oldest").cell("1")
	assert.Equal(t, events.ReasonNoKernel, result.Reason)
	assert.Contains(t, result.Message, "No module named 'ipykernel'")
	assert.Contains(t, result.Message, "pip install ipykernel")
}

func TestAModelSeesAPlot(t *testing.T) {
	n := newNotebook(t, "tools")
	server := exec.Command(harness.Binary(t, "lullwake"), "mcp", "--nats-url", shared.Stack(t).NATSURL, "--session", n.Address.Session)
	peer, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: server}, nil)
	require.NoError(t, err)
	defer peer.Close()
	result, err := peer.CallTool(t.Context(), &mcp.CallToolParams{Name: "run_code", Arguments: map[string]any{"code": plot + "\nprint('drawn')\n1 / 0"}})
	require.NoError(t, err)
	assert.True(t, result.IsError)
	require.Len(t, result.Content, 2)
	assert.Regexp(t, `(?s)drawn.*ZeroDivisionError.*new interpreter`, result.Content[0].(*mcp.TextContent).Text)
	_, err = png.Decode(bytes.NewReader(result.Content[1].(*mcp.ImageContent).Data))
	assert.NoError(t, err)
}
