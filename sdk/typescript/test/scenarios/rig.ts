import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test, type TestContext } from "node:test";

import { Lullwake, type Process } from "lullwake";

function variable(name: string) {
  return process.env[name] ?? assert.fail(`${name} is not set: run make test-sdk`);
}

export const { token } = JSON.parse(readFileSync(`${variable("LULLWAKE_DIR")}/connection.json`, "utf8")) as {
  token: string;
};
export const lw = new Lullwake();
/** A session that many scenarios share, since a start costs more than most of them. Its PATH has Python. */
export const box = await lw.session().open({ env: { PATH: variable("PATH") } });

/** The gateway that restart() kills, and that session through it. */
export const fragileUrl = variable("LULLWAKE_TEST_GATEWAY");
export const fragile = new Lullwake({ url: fragileUrl, token }).session(box.name);

export async function restart() {
  assert.ok((await fetch(variable("LULLWAKE_TEST_RESTART"), { method: "POST" })).ok);
}

export function scenario(name: string, run: (t: TestContext) => Promise<void>) {
  test(name, { timeout: 120_000 }, run);
}

export function until(path: string) {
  return `until [ -e ${path} ]; do sleep 0.02; done`;
}

export async function readUntil(process: Process, wanted: string) {
  let seen = "";
  for await (const { text } of process) if ((seen += text).includes(wanted)) return;
  assert.fail(`${wanted} is not in ${seen}`);
}
