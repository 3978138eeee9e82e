// Uses every MCP tool through the official TypeScript client.
// The argument is JSON: the session, and either a url and token or a command and args.
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const { session, url, token, command, args } = JSON.parse(process.argv[2]);
const client = new Client({ name: "interop", version: "1" });
await client.connect(
  url
    ? new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { Authorization: `Bearer ${token}` } } })
    : new StdioClientTransport({ command, args }),
);

// Once it has listed the tools, the client holds each result against its tool's output schema.
const unused = new Set((await client.listTools()).tools.map((tool) => tool.name));
const call = (name, given, options) => {
  unused.delete(name);
  const all = name === "session_list" ? given : { session, ...given };
  return client.callTool({ name, arguments: all }, undefined, { timeout: 90_000, ...options });
};
const ok = async (name, given) => {
  const result = await call(name, given);
  assert.ok(!result.isError, JSON.stringify(result));
  return result.structuredContent;
};

await ok("session_open", { labels: { test: session } });
await ok("write", { path: "a/hi.sh", content: "echo one" });
await ok("edit", { path: "a/hi.sh", old: "one", new: "'é <&>'" });
assert.equal((await ok("read", { path: "a/hi.sh" })).text, "echo 'é <&>'");
assert.deepEqual((await ok("list", { recursive: true })).entries.map((entry) => entry.path), ["a", "a/hi.sh"]);
assert.equal((await ok("bash", { command: "sh a/hi.sh" })).stdout, "é <&>\n");

const failed = await call("bash", { command: "exit 3" });
assert.deepEqual([failed.isError, failed.structuredContent.exit_code], [true, 3]);
assert.equal((await call("read", { path: "missing" })).isError, true);

const gif = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAICRAEAOw==";
await ok("write", { path: "dot", content: gif, base64: true });
assert.deepEqual((await call("read", { path: "dot" })).content, [{ type: "image", mimeType: "image/gif", data: gif }]);

const { id } = await ok("bash", { command: "sleep 600", background: true });
await ok("cancel", { id });
assert.equal((await ok("output", { id, wait: 50 })).outcome, "cancelled");

const { id: cat } = await ok("bash", { command: "cat", interactive: true });
assert.ok((await ok("processes")).processes.some((process) => process.id === cat));
assert.equal((await ok("input", { id: cat, text: "hi", close: true, wait: 50 })).stdout, "hi");

// Over HTTP this client cancels with a second request, and leaves the first one open.
const abort = new AbortController();
const onprogress = ({ message }) => message === "ready" && abort.abort();
await assert.rejects(call("bash", { command: "echo ready; sleep 600", timeout: 600 }, { onprogress, signal: abort.signal }), /abort/i);
await ok("bash", { command: "true" }); // It is queued behind the sleep.

await ok("run_code", { code: "x=42", language: "bash" });
assert.equal((await ok("run_code", { code: "echo $x", language: "bash" })).stdout, "42\n");

const { snapshot } = await ok("snapshot");
assert.equal((await ok("rollback", { snapshot })).snapshot, snapshot);
assert.deepEqual((await ok("snapshot_list")).snapshots, [await ok("snapshot_delete", { snapshot })]);

assert.equal((await ok("session_suspend")).state, "suspended");
assert.deepEqual((await ok("session_list", { labels: { test: session } })).sessions, [await ok("session_status")]);
assert.equal((await ok("session_close")).state, "closed");
assert.deepEqual([...unused], []);
await client.close();
