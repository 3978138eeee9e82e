import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox } from "@e2b/code-interpreter";
import { e2b, fails, has, onPods, own, sh, shared, until } from "./rig.js";

const box = await shared({ envs: { OUTER: "sandbox", ...(!onPods && { PATH: process.env.TEST_PYTHON_PATH }) } }, Sandbox);
const value = async (code, options) => {
  const execution = await box.runCode(code, options);
  assert.equal(execution.error, undefined);
  return execution.text;
};

test("state, output and the count", async () => {
  has(await box.getInfo(), { templateId: "code-interpreter-v1" });
  const first = await box.runCode("x = 20");
  assert.deepEqual(first.results, []);
  const seen = [];
  const note = (item) => seen.push(item);
  const execution = await box.runCode("import sys\nprint('é', flush=True)\nprint('warn', file=sys.stderr, flush=True)\nx + 22", { onStdout: note, onStderr: note, onResult: note });
  has(execution, { text: "42", logs: { stdout: ["é\n"], stderr: ["warn\n"] }, executionCount: first.executionCount + 1 });
  has(seen.find((item) => item.line === "é\n"), { error: false });
  has(seen.find((item) => item.line === "warn\n"), { error: true });
  assert.ok(Math.abs(seen[0].timestamp / 1e6 - Date.now()) < 90_000, "in nanoseconds");
  has(seen[2], { isMainResult: true, text: "42" });
  assert.equal(await value("'text'", { language: "python" }), "text");
  assert.equal((await box.runCode("print('x' * 3_000_000)")).logs.stdout.join("").length, 3_000_001);
  assert.match((await box.runCode("!echo shell")).logs.stdout.join(""), /shell/);
});

test("output comes while the code runs", async () => {
  await value("import os, time\nprint('waiting', flush=True)\nwhile not os.path.exists('go'): time.sleep(0.05)", { onStdout: () => box.files.write("go", "") });
});

test("errors", async () => {
  let seen;
  const { error } = await box.runCode("1 / 0", { onError: (thrown) => (seen = thrown) });
  has(error, { name: "ZeroDivisionError", value: "division by zero" });
  assert.match(error.traceback, /1 \/ 0/);
  assert.equal(seen, error);
  has((await box.runCode("def")).error, { name: "SyntaxError" });
  await fails(box.runCode("1", { language: "r" }), e2b.SandboxError, /python/, /bash/);
  await fails(box.runCode("1", { context: { id: "no-such-context" } }), e2b.NotFoundError);
});

test("rich results", async () => {
  const [chart] = (await box.runCode("import matplotlib.pyplot as plt\nplt.plot([1, 2], [3, 4])\nplt.show()")).results;
  assert.equal(Buffer.from(chart.png, "base64").toString("latin1", 1, 4), "PNG");
  assert.equal(chart.isMainResult, false);
  const [table] = (await box.runCode("import pandas\npandas.DataFrame({'a': [1, 2]})")).results;
  assert.match(table.html, /<table/);
  assert.deepEqual(table.data, { a: [1, 2] });
  const { results } = await box.runCode(`
from IPython.display import display, Markdown, Latex, SVG, JSON, Javascript
display(Markdown('# a'), Latex('$b$'), SVG('<svg xmlns="http://www.w3.org/2000/svg"/>'), JSON({'c': 1}), Javascript('d()'))
display({'application/pdf': 'JVBERg==', 'image/jpeg': '/9j/'}, raw=True)`);
  assert.deepEqual([results[0].markdown, results[1].latex, results[3].json, results[4].javascript], ["# a", "$b$", { c: 1 }, "d()"]);
  assert.match(results[2].svg, /^<svg/);
  has(results[5], { pdf: "JVBERg==", jpeg: "/9j/" });
});

test("variables and files", async () => {
  const code = "import os\nos.environ['OUTER'] + os.environ.get('INNER', '')";
  assert.equal(await value(code, { envs: { INNER: "+run" } }), "sandbox+run");
  assert.equal(await value(code), "sandbox");
  await box.files.write("data.csv", "a\n1\n2\n");
  assert.equal(await value("import pandas\nint(pandas.read_csv('data.csv').a.sum())"), "3");
});

test("bash", async () => {
  await box.runCode("kept=42", { language: "bash" });
  assert.deepEqual((await box.runCode("echo $kept $OUTER", { language: "bash" })).logs.stdout, ["42 sandbox\n"]);
  assert.ok((await box.runCode("false", { language: "bash" })).error);
});

test("contexts", async () => {
  const cwd = await sh(box, "mkdir -p sub; echo $HOME/sub");
  const [context, shell] = [await box.createCodeContext({ cwd }), await box.createCodeContext({ language: "bash" })];
  has(context, { language: "python", cwd });
  has(shell, { language: "bash", cwd: await sh(box, "pwd") });
  assert.equal(await value("import os\nonly = 1\nos.getcwd()", { context }), cwd);
  has((await box.runCode("only")).error, { name: "NameError" });
  assert.deepEqual((await box.runCode("echo $((6 * 7))", { context: shell })).logs.stdout, ["42\n"]);
  const listed = async () => (await box.listCodeContexts()).find(({ id }) => id === context.id);
  assert.deepEqual(await listed(), context);

  await box.restartCodeContext(context);
  has((await box.runCode("only", { context })).error, { name: "NameError" });
  assert.equal(await value("import os\nos.getcwd()", { context }), cwd);
  await box.removeCodeContext(context.id);
  assert.equal(await listed(), undefined);
  for (const call of [() => box.runCode("1", { context }), () => box.restartCodeContext(context), () => box.removeCodeContext(context)]) await fails(call(), e2b.NotFoundError);
  await fails(box.createCodeContext({ language: "java" }), e2b.SandboxError, /java/);
});

test("a timeout interrupts, and the state stays", async () => {
  await value("before = 7");
  await fails(box.runCode("import time\ntime.sleep(600)", { timeoutMs: 2000 }), e2b.TimeoutError);
  assert.equal(await value("before"), "7");
});

test("a pause keeps the state, and a dead kernel is replaced", async () => {
  await value("before = 8");
  await box.pause();
  await fails(box.runCode("before"), e2b.TimeoutError);
  assert.equal((await (await Sandbox.connect(box.sandboxId)).runCode("before")).text, "8");
  assert.ok((await box.runCode("import os\nos._exit(1)")).error);
  assert.equal(await value("1 + 1"), "2");
});

test("a sandbox that is killed meanwhile", async (t) => {
  const doomed = own(t, await Sandbox.create());
  let began = false;
  const onStdout = () => void (began = true);
  const running = fails(doomed.runCode("echo began; sleep 600", { language: "bash", onStdout }), e2b.TimeoutError, /killed/);
  await until(() => began);
  await doomed.kill();
  await running;
  await fails(doomed.listCodeContexts(), e2b.TimeoutError);
});
