import assert from "node:assert/strict";
import { test } from "node:test";
import { e2b, fails, has, sh, shared, until } from "./rig.js";

const box = await shared();
const { git, files } = box;
const home = await sh(box, "echo $HOME");

test("a project's history", async () => {
  await git.configureUser("Test", "test@example.com");
  assert.equal(await git.getConfig("user.name"), "Test");
  await git.init("origin.git", { bare: true, initialBranch: "main" });
  await git.init("work", { initialBranch: "main" });
  await git.setConfig("mine.key", "a b", { scope: "local", path: "work" });
  assert.equal(await git.getConfig("mine.key", { scope: "local", path: "work" }), "a b");
  await files.write("work/a", "one");
  has(await git.status("work"), { untrackedCount: 1, isClean: false });
  await git.add("work");
  await git.commit("work", "It's first", { authorName: "Author", authorEmail: "author@example.com" });
  await fails(git.pull("work"), e2b.GitUpstreamError);
  await git.remoteAdd("work", "origin", `${home}/origin.git`, { overwrite: true, fetch: true });
  assert.equal(await git.remoteGet("work", "origin"), `${home}/origin.git`);
  await git.push("work", { remote: "origin", branch: "main" });

  await git.clone(`file://${home}/origin.git`, { path: "copy", branch: "main", depth: 1 });
  await git.createBranch("copy", "side");
  assert.deepEqual(await git.branches("copy"), { branches: ["main", "side"], currentBranch: "side" });
  await git.checkoutBranch("copy", "main");
  await git.deleteBranch("copy", "side", { force: true });
  await files.write("copy/a", "wrong");
  await git.add("copy", { files: ["a"] });
  await git.reset("copy", { mode: "mixed", target: "HEAD" });
  await git.restore("copy", { paths: ["a"] });
  assert.equal(await files.read("copy/a"), "one");
  await git.commit("copy", "Second", { allowEmpty: true });
  has(await git.status("copy"), { ahead: 1, upstream: "origin/main", isClean: true });
  await git.push("copy");
  await git.pull("work");
  assert.equal(await sh(box, "git log --format='%an: %s'", { cwd: "work" }), "Test: Second\nAuthor: It's first");
});

test("a server that wants a password", async () => {
  await files.write("server.py", `
import base64, http.server
class Guarded(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] == "Basic " + base64.b64encode(b"me:secret").decode():
            return super().do_GET()
        self.send_response(401)
        self.send_header("WWW-Authenticate", "Basic")
        self.end_headers()
server = http.server.HTTPServer(("127.0.0.1", 0), Guarded)
print(server.server_port, flush=True)
server.serve_forever()
`);
  const server = await box.commands.run("git -C origin.git update-server-info; exec python3 server.py", { background: true });
  const host = `127.0.0.1:${Number(await until(() => server.stdout))}`;
  const [url, login] = [`http://${host}/origin.git`, { username: "me", password: "secret" }];
  await fails(git.clone(url, { path: "denied" }), e2b.GitAuthError);
  await git.clone(url, { path: "private", ...login });
  assert.equal(await git.remoteGet("private", "origin"), url);
  await fails(git.pull("private"), e2b.GitAuthError);
  await git.pull("private", login);
  await git.dangerouslyAuthenticate({ ...login, host, protocol: "http" });
  await git.pull("private");
  await server.kill();
});
