import assert from "node:assert/strict";
import { test } from "node:test";
import { Runner } from "@openai/agents";
import { E2BSandboxClient } from "@openai/agents-extensions/sandbox/e2b";
import { Manifest, SandboxAgent, shell } from "@openai/agents/sandbox";
import { ScriptedModel, assistantMessage, functionCall, modelResponder } from "@openai/agents/testing";
import { Sandbox, e2b, fails, podsOnly } from "./rig.js";

const manifest = () => new Manifest({ entries: { "src/total.py": { type: "file", content: "print(2 - 3)\n" } } });
const text = async (session, path) => new TextDecoder().decode(await session.readFile({ path }));
const exec = (session, cmd) => session.execCommand({ cmd });

test("an OpenAI agent fixes a program in /workspace", podsOnly, async () => {
  // Each step is what the last tool must have said, and the next call.
  const steps = [
    [/Fix it/, "exec_command", { cmd: "pwd; python3 src/total.py" }],
    [/\/workspace\\n-1/, "exec_command", { cmd: "sed -i s/-/+/ total.py && git init -q && git add . && git status --short", workdir: "src" }],
    [/A {2}total.py/, "exec_command", { cmd: "python3 -i src/total.py", tty: true, yield_time_ms: 250 }],
    [/session ID \d+/, "write_stdin", (told) => ({ session_id: Number(told.match(/session ID (\d+)/)[1]), chars: "print(6 * 7); exit()\nexit\n", yield_time_ms: 5000 })],
    [/42/, "exec_command", { cmd: "python3 src/total.py" }],
    [/\\n5/],
  ];
  const model = new ScriptedModel(steps.map(([expected, tool, input], n) => modelResponder(({ request }) => {
    const told = JSON.stringify([request.input].flat().at(-1));
    assert.match(told, expected);
    return [tool ? functionCall(tool, typeof input === "function" ? input(told) : input, { callId: `call${n}` }) : assistantMessage("Fixed")];
  })));
  const agent = new SandboxAgent({ name: "Fixer", model, defaultManifest: manifest(), capabilities: [shell()] });
  const result = await new Runner({ tracingDisabled: true }).run(agent, "Fix it", { sandbox: { client: new E2BSandboxClient() } });
  assert.equal(result.finalOutput, "Fixed");
  model.assertComplete();
});

for (const workspacePersistence of ["tar", "snapshot"]) {
  test(`its workspace goes back to a ${workspacePersistence}, and lasts through a pause`, podsOnly, async () => {
    const client = new E2BSandboxClient({ workspacePersistence, pauseOnExit: true });
    const session = await client.create(manifest());
    await session.createEditor().createFile({ type: "create_file", path: "notes.md", diff: "+kept\n" });
    const saved = await session.persistWorkspace();
    await exec(session, "rm notes.md; touch stray");
    await session.hydrateWorkspace(saved);
    assert.equal(await session.pathExists("stray"), false);
    await session.close();

    const { sandboxId } = session.state;
    assert.equal((await Sandbox.getInfo(sandboxId)).state, "paused");
    const resumed = await client.resume(session.state);
    assert.equal(resumed.state.sandboxId, sandboxId);
    assert.match(await text(resumed, "notes.md"), /^kept/);
    await resumed.delete();
    await fails(Sandbox.getInfo(sandboxId), e2b.SandboxNotFoundError);
  });
}
