import assert from "node:assert/strict";

import { CommandError, WorkTimeoutError } from "lullwake";

import { caught } from "../helpers.js";
import { box, scenario } from "./rig.js";

scenario("code_state", async () => {
  assert.equal((await box.runCode("x = 20")).text, undefined);
  const { text, newContext } = await box.runCode("x + 1");
  assert.deepEqual([text, newContext], ["21", false]);

  const bash = { language: "bash" } as const;
  assert.equal((await box.runCode("cd /; x=1", bash)).newContext, true);
  assert.equal((await box.runCode("echo $PWD $x", bash)).stdout, "/ 1\n");
  assert.equal((await box.runCode("echo $x", { ...bash, context: "other" })).stdout, "\n");
  await box.endCode(bash);
  assert.equal((await box.runCode("echo $x", bash)).stdout, "\n");
});

scenario("code_results", async () => {
  let printed = "";
  const code =
    "import matplotlib.pyplot as plt, pandas\nprint('hi'); plt.plot([1, 2]); plt.show()\npandas.DataFrame({'a': [42]})";
  const result = await box.runCode(code, { onStdout: (text) => (printed += text) });
  assert.deepEqual([printed, result.stdout], ["hi\n", "hi\n"]);
  assert.match(result.text ?? "", /42/);
  assert.match(result.results.at(-1)?.["text/html"] as string, /<td>42<\/td>/);
  assert.deepEqual(
    result.images.map((image) => String.fromCharCode(...image.subarray(1, 4))),
    ["PNG"],
  );

  // More than an event holds.
  const large = await box.runCode("from IPython.display import HTML\nHTML('x' * 2_000_000)");
  assert.deepEqual([(large.results[0]?.["text/html"] as string).length, large.truncated], [2_000_000, false]);
});

scenario("code_error", async () => {
  const { ok, error } = await box.runCode("kept = 1\n1 / 0");
  assert.deepEqual([ok, error?.name], [false, "ZeroDivisionError"]);
  assert.match(error?.traceback ?? "", /1 \/ 0/);
  assert.match((await caught(CommandError, box.runCode("1 / 0", { check: true }))).message, /ZeroDivisionError/);
  await caught(WorkTimeoutError, box.runCode("import time; time.sleep(600)", { timeout: "300ms" }));
  assert.equal((await box.runCode("kept")).text, "1");
});
