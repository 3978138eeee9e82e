// What the suites share. TEST_PACKAGE picks the version of the SDK.
import assert from "node:assert/strict";
import { request } from "node:http";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

// Without these, the SDK would call E2B itself.
for (const name of ["E2B_API_URL", "E2B_SANDBOX_URL"]) assert.match(process.env[name], /^http:\/\/(127\.0\.0\.1|localhost):\d+$/);

const name = process.env.TEST_PACKAGE ?? "e2b";
export const e2b = await import(name);
export const { Sandbox } = e2b;
export const current = name === "e2b";
export const onPods = process.env.TEST_PODS === "true";

// Options of tests.
export const currentOnly = { skip: !current && "2.45.0 does not have it" };
export const podsOnly = { skip: !onPods && "it needs the template" };

// What a call to a sandbox that is gone or paused throws. In 2.45.0 that depends on the call.
export const NotRunning = e2b.SandboxNotRunningError ?? class NotRunning {
  static [Symbol.hasInstance] = (error) => error instanceof e2b.TimeoutError || error instanceof e2b.SandboxNotFoundError;
};
export const filesOnly = current ? { mode: "filesystem" } : { keepMemory: false };

// own kills a sandbox when the test ends.
export function own(t, sandbox) {
  if (sandbox instanceof Error) throw sandbox;
  t.after(() => sandbox.kill());
  return sandbox;
}

export const create = async (t, ...args) => own(t, await Sandbox.create(...args));

// shared makes one sandbox for a whole file.
export const shared = async (options, kind = Sandbox) => own({ after }, await kind.create({ timeoutMs: 900_000, ...options }));

export const sh = async (sandbox, line, options) => (await sandbox.commands.run(line, options)).stdout.trimEnd();
export const bytes = (text) => new TextEncoder().encode(text);
export const unique = () => crypto.randomUUID();
export const state = async (sandbox) => (await sandbox.getInfo()).state;

export async function until(check, what = String(check)) {
  for (const deadline = Date.now() + 90_000; ; await sleep(50)) {
    const value = await check();
    if (value) return value;
    assert.ok(Date.now() < deadline, `waited for ${what}`);
  }
}

// fails expects an error of a class, and a message that matches each pattern.
export async function fails(promise, kind, ...patterns) {
  const error = await promise.then((value) => assert.fail(`no ${kind.name}, but ${JSON.stringify(value)?.slice(0, 200)}`), (thrown) => thrown);
  assert.ok(error instanceof kind, `no ${kind.name}, but ${error.name}: ${error.message}`);
  for (const pattern of patterns) assert.match(error.message, pattern);
  return error;
}

export function has(actual, expected) {
  assert.deepEqual(Object.fromEntries(Object.keys(expected).map((key) => [key, actual[key]])), expected);
}

export async function all(paginator) {
  const items = [];
  while (paginator.hasNext) items.push(...(await paginator.nextItems()));
  return items;
}

export const alive = async (sandbox, pid) => (await sh(sandbox, `kill -0 ${pid} 2>/dev/null && echo yes; true`)) === "yes";

// visit asks the gateway for a path of one of getHost's names, which need not resolve.
export function visit(host, path, headers = {}, body = undefined) {
  return new Promise((resolve, reject) => {
    const options = { method: body ? "POST" : "GET", headers: { host, ...headers } };
    request(new URL(path, process.env.E2B_API_URL), options, async (response) => {
      resolve({ status: response.statusCode, text: (await response.toArray()).join("") });
    }).on("error", reject).end(body);
  });
}

// serve starts a server that echoes the request, and returns its port.
export async function serve(sandbox) {
  await sandbox.files.write("echo.py", `
import http.server
class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{self.command} {self.path} {body.decode()}\\n{self.headers}".encode())
    do_POST = do_GET
server = http.server.HTTPServer(("127.0.0.1", 0), Echo)
print(server.server_port, flush=True)
server.serve_forever()
`);
  const server = await sandbox.commands.run("exec python3 echo.py", { background: true, timeoutMs: 0 });
  const port = Number(await until(() => server.stdout));
  await server.disconnect();
  return port;
}
