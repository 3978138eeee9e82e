import assert from "node:assert/strict";
import { test } from "node:test";
import { NotRunning, create, e2b, fails, has, sh, shared, until } from "./rig.js";

const box = await shared();

async function watch(path, options, on = box) {
  await on.files.makeDir(path);
  const [events, exit] = [[], Promise.withResolvers()];
  const handle = await on.files.watchDir(path, (event) => void events.push(event), { onExit: exit.resolve, ...options });
  const sees = (type, name) => until(() => events.find((event) => event.type === type && event.name === name), `${type} ${name} in ${path}`);
  return { handle, events, sees, exit: exit.promise };
}

test("each type of event", async () => {
  await sh(box, "mkdir -p flat/sub");
  const { handle, events, sees } = await watch("flat", { allowNetworkMounts: true });
  await sh(box, "touch flat/sub/unseen; echo a > flat/a");
  await sees("create", "a");
  await sees("write", "a");
  await sh(box, "chmod 600 flat/a");
  await sees("chmod", "a");
  await box.files.rename("flat/a", "flat/b");
  await sees("rename", "a");
  await sees("create", "b");
  await box.files.remove("flat/b");
  await sees("remove", "b");
  await box.files.write("flat/uploaded", "a");
  has(await sees("write", "uploaded"), { entry: undefined });
  await handle.stop();
  assert.deepEqual(new Set(events.map((event) => event.name).filter((name) => name !== "sub")), new Set(["a", "b", "uploaded"]));
});

test("recursive, with entries", async () => {
  const { handle, sees } = await watch("deep", { recursive: true, includeEntry: true, timeoutMs: 0 });
  await sh(box, "mkdir -p deep/new/er; printf 123 > deep/new/er/file");
  has((await sees("create", "new")).entry, { name: "new", type: "dir" });
  const { entry } = await sees("create", "new/er/file");
  has(entry, { name: "file", type: "file", path: await sh(box, "echo $HOME/deep/new/er/file") });
  await handle.stop();
});

test("how a watch fails and ends", async (t) => {
  await box.files.write("file", "");
  await fails(box.files.watchDir("missing", () => {}), e2b.FileNotFoundError);
  await fails(box.files.watchDir("file", () => {}), e2b.InvalidArgumentError);
  assert.ok((await (await watch("brief", { timeoutMs: 3000 })).exit) instanceof e2b.TimeoutError);

  const doomed = await create(t);
  const { exit } = await watch("any", {}, doomed);
  await doomed.kill();
  assert.ok((await exit) instanceof NotRunning);
});
