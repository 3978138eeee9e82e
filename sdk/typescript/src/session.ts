import { platform } from "#platform";

import { asBytes } from "./bytes.js";
import { Channel } from "./channel.js";
import { hasCode, ignoring } from "./codes.js";
import { type ConflictError, NotFoundError, WorkCancelledError, WorkLostError } from "./errors.js";
import { Files } from "./files.js";
import type {
  AlarmOptions,
  CallOptions,
  CodeOptions,
  Command,
  EventsOptions,
  ForceOptions,
  LinkOptions,
  OpenOptions,
  PromptOptions,
  RunOptions,
  SnapshotRef,
  SourceOptions,
  StartOptions,
  TerminalOptions,
  TokenOptions,
  WorkOptions,
} from "./options.js";
import { Process } from "./process.js";
import { CodeResult, CommandResult, type Listing, type NewSnapshot } from "./results.js";
import { Snapshots } from "./snapshots.js";
import type { Transport } from "./transport.js";
import type {
  History,
  Kept,
  Link,
  LinkInfo,
  ProcessInfo,
  Requests,
  Sample,
  SessionEvent,
  Status,
  Token,
} from "./types.js";
import { digestIn, MAX_INPUT, posting, query, randomName, reference, workId } from "./wire.js";

/** The source that the gateway gives to what it is sent as plain JSON. */
const SOURCE = "lullwake-gateway";
/** Removes a fork's snapshot if this program dies before it has. */
const FORK_SNAPSHOT_TTL = "1h";

/** A sandbox that is made by the first call, sleeps when idle and wakes on the next. */
export class Session {
  readonly name: string;
  readonly files: Files;
  readonly #transport: Transport;
  readonly #channel: Channel;

  /** @internal */
  constructor(transport: Transport, name = randomName(), profile?: string) {
    this.name = name;
    this.#transport = transport;
    this.#channel = new Channel(transport, name, profile);
    this.files = new Files(this.#channel);
  }

  /** Runs a command, and returns its result whatever its exit code. Aborting the call cancels the command. */
  async run(command: Command, options: RunOptions = {}): Promise<CommandResult> {
    const { id: given, signal, onStdout, onStderr, check, stdin = "", ...data } = options;
    const [channel, id, input] = [this.#channel, workId(given), asBytes(stdin)];
    if (input.length <= MAX_INPUT) {
      const reader = await channel.run("exec", exec(command, input, data), { id, signal, onStdout, onStderr });
      return reader.result(CommandResult, check);
    }
    return await channel.cancelling(id, signal, async (name) => {
      const answers = await channel.store("exec", exec(command, "", { ...data, stdinOpen: true }), id, signal);
      const process = new Process(channel, answers, id);
      name.digest = digestIn(answers);
      const named = { id: `${id}.input`, signal };
      await Promise.all([process.write(input, named), process.closeStdin(named)]).catch((error: unknown) => {
        // The command is another call's, and must not be cancelled.
        if (hasCode(error, "id_reused")) throw Object.assign(error as ConflictError, { id });
        if (!takesNoMore(error)) throw error;
      });
      return await process.wait({ signal, onStdout, onStderr, check });
    });
  }

  /** Starts a command that later work does not wait for. Once this has returned, `signal` has no hold on it. */
  async start(command: Command, { id: given, signal, stdin = "", ...data }: StartOptions = {}): Promise<Process> {
    const [channel, id, request] = [this.#channel, workId(given), exec(command, stdin, { ...data, background: true })];
    return await channel.cancelling(id, signal, async (name) => {
      const answers = await channel.store("exec", request, id, signal);
      const process = new Process(channel, answers, id);
      name.digest = digestIn(answers);
      // This is answered once the command has started. If it has not, its own result says why.
      const running = await channel.do("process.list", name, { signal }).catch(ignoring("not_found", "id_reused"));
      process.pid = running?.processes?.[0]?.pid;
      if (process.pid === undefined) await process.wait({ signal });
      return process;
    });
  }

  /** Starts a shell or a command on a terminal. All of its output is stdout. */
  terminal({ command, rows = 24, cols = 80, ...options }: TerminalOptions = {}): Promise<Process> {
    return this.start(command ?? 'exec "$0" -i', {
      preferBash: command === undefined,
      ...options,
      tty: { rows, cols },
    });
  }

  /** Returns to work that was sent earlier, running or ended. Its output starts at the start. */
  attach(id: string, { source }: Pick<SourceOptions, "source"> = {}): Process {
    return new Process(this.#channel, this.#channel.earlier(id, source), id, source);
  }

  /** Returns the commands, terminals, servers and interpreters that are running. A very long list is `truncated`. */
  async processes({ signal }: CallOptions = {}): Promise<Listing<ProcessInfo>> {
    const { processes = [], truncated = false } = await this.#channel.do("process.list", {}, { signal });
    return Object.assign(processes, { truncated });
  }

  /** Stops work that is queued or running, or removes an alarm. */
  async cancel(id: string, { signal, ...data }: SourceOptions = {}): Promise<void> {
    await this.#channel.do("cancel", { ...data, id }, { signal });
  }

  /**
   * Runs Python or bash in an interpreter that keeps its state. An exception is the result's `error`.
   * A timeout or an abort stops the code and keeps the state. A suspend loses it, and the next result has `newContext`.
   */
  async runCode(
    code: string,
    { id, signal, onStdout, onStderr, check, ...data }: CodeOptions = {},
  ): Promise<CodeResult> {
    const reader = await this.#channel.run("code.run", { ...data, code }, { id, signal, onStdout, onStderr });
    return reader.result(CodeResult, check);
  }

  /** Ends an interpreter, with all that it started. */
  async endCode({ signal, ...data }: Requests["code.end"] & CallOptions = {}): Promise<void> {
    await this.#channel.do("code.end", data, { signal });
  }

  /**
   * Gives the session's agent a turn, with any JSON. Aborting the call cancels the turn.
   * The answer is the result's `reply`, or from a command harness its `stdout`.
   */
  async prompt(data: unknown, options: PromptOptions = {}): Promise<CommandResult> {
    return (await this.#channel.run("prompt", data, options)).result(CommandResult, true);
  }

  /** Sends an event of any type, such as com.example.comment, and returns once it is stored. */
  async send(type: string, data?: unknown, options: WorkOptions = {}): Promise<Process> {
    const { path, profile } = this.#channel;
    const event = { specversion: "1.0", id: workId(options.id), source: SOURCE, type, profile, data };
    const request = posting(`${path}/events`, event, { "Content-Type": "application/cloudevents+json" });
    const receipt = await this.#transport.call<{ url: string }>({ ...request, id: event.id }, options.signal);
    return new Process(this.#channel, { method: "GET", path: receipt.url, id: event.id }, event.id);
  }

  /** Yields the session's events from the oldest, each once, without waking it. */
  async *events({ signal, ...filter }: EventsOptions = {}): AsyncGenerator<SessionEvent, void> {
    const path = `${this.#channel.path}/events${query(filter)}`;
    yield* this.#transport.follow({ method: "GET", path }, "", () => filter.follow === false, signal);
  }

  /** Has the session wake later, and returns the id with which to `cancel` that. */
  async setAlarm({ id: given, signal, at, prompt, ...data }: AlarmOptions): Promise<string> {
    if ((at ?? data.after) === undefined || (prompt !== undefined && data.event)) {
      throw new TypeError("an alarm takes one of after and at, and at most one of prompt and event");
    }
    const id = workId(given);
    const event = prompt === undefined ? data.event : { type: "dev.lullwake.prompt", data: prompt };
    await this.#channel.do(
      "session.wake",
      { ...data, at: at instanceof Date ? at.toISOString() : at, event },
      { id, signal },
    );
    return id;
  }

  /** Makes a link by which a browser reaches a port. It must be opened within two minutes. */
  async link(port: number, { signal, ...data }: LinkOptions = {}): Promise<Link> {
    return await this.#transport.call(posting(`${this.#channel.path}/links`, { ...data, port }), signal);
  }

  /** Lists the session's lasting links, oldest first. */
  async links({ signal }: CallOptions = {}): Promise<LinkInfo[]> {
    const path = `${this.#channel.path}/links`;
    return (await this.#transport.call<{ links: LinkInfo[] }>({ method: "GET", path }, signal)).links;
  }

  /** Ends a lasting link, and every visit that came by it. */
  async revokeLink(link: string | Link | LinkInfo, { signal }: CallOptions = {}): Promise<void> {
    const id = typeof link === "string" ? link : link.id;
    const found = (await this.links({ signal })).find((known) => known.id === id);
    if (!found) throw new NotFoundError(`the session has no lasting link ${String(id)}`, { code: "not_found" });
    // A later try may find it gone.
    const path = `${this.#channel.path}/links/${found.id}`;
    await this.#transport.call({ method: "DELETE", path }, signal).catch(ignoring("not_found"));
  }

  /** Makes a token that reaches only this session. */
  async token({ signal, ...data }: TokenOptions = {}): Promise<Token> {
    return await this.#transport.call(posting("/v1/tokens", { ...data, session: this.name }), signal);
  }

  /** Describes the session without waking it. */
  async status({ signal }: CallOptions = {}): Promise<Status> {
    return await this.#transport.call({ method: "GET", path: this.#channel.path }, signal);
  }

  /** Lists what the session runs, has queued and has done, without waking it. For more, give `next` as `before`. */
  async history({ signal, ...page }: CallOptions & { before?: number; limit?: number } = {}): Promise<History> {
    return await this.#transport.call({ method: "GET", path: `${this.#channel.path}/history${query(page)}` }, signal);
  }

  /** Reads the CPU, memory and disk that the sandbox has used, oldest first, without waking it. */
  async metrics({ signal }: CallOptions = {}): Promise<Sample[]> {
    const path = `${this.#channel.path}/metrics`;
    return (await this.#transport.call<{ samples: Sample[] }>({ method: "GET", path }, signal)).samples;
  }

  /** Opens the session with options, changes those of an open one, or starts a closed one afresh. */
  async open({ id, signal, fromSnapshot, ...data }: OpenOptions = {}): Promise<this> {
    await this.#channel.do("session.open", { from: fromSnapshot && reference(fromSnapshot), ...data }, { id, signal });
    return this;
  }

  /** Wakes the session ahead of need, and restarts its idle timer. */
  async wake(options: WorkOptions = {}): Promise<void> {
    await this.#channel.do("session.wake", {}, options);
  }

  /** Freezes the session's processes once earlier work is done, or with `force` now. */
  async doze({ id, signal, ...data }: ForceOptions = {}): Promise<void> {
    await this.#channel.do("session.suspend", { ...data, depth: "doze" }, { id, signal });
  }

  /** Dozes now, lifts the deadline, and rejects work until `resume`, unless the session has `autoResume`. */
  async pause(options: WorkOptions = {}): Promise<void> {
    await this.#channel.do("session.suspend", { depth: "doze", force: true, pause: true }, options);
  }

  /** Ends a pause, and wakes the session. */
  async resume(options: WorkOptions = {}): Promise<void> {
    await this.#channel.do("session.wake", { resume: true }, options);
  }

  /** Stops the sandbox and keeps its files. It waits for earlier work, which `force` cancels. */
  async suspend({ id, signal, ...data }: ForceOptions = {}): Promise<void> {
    await this.#channel.do("session.suspend", data, { id, signal });
  }

  /** Deletes the sandbox and its files. It waits for earlier work, which `force` cancels. */
  async close({ id, signal, ...data }: ForceOptions = {}): Promise<void> {
    await this.#channel.do("session.close", data, { id, signal });
  }

  /** Closes the session by force, and erases its content. Returns what had to be kept. */
  async purge({ id, signal, ...data }: WorkOptions = {}): Promise<Kept[]> {
    return (await this.#channel.do("session.purge", data, { id, signal })).kept ?? [];
  }

  /** Keeps the workspace as it is now, until that is deleted or its `ttl` ends. */
  async snapshot({ id, signal, ...data }: Requests["snapshot.create"] & WorkOptions = {}): Promise<NewSnapshot> {
    const {
      snapshot,
      size = 0,
      added = 0,
      files = 0,
    } = await this.#channel.do("snapshot.create", data, { id, signal });
    return { id: snapshot as string, size, added, files };
  }

  /** Puts the workspace back as a snapshot has it, whole or not at all. Its processes end. */
  async rollback(snapshot: SnapshotRef, options: WorkOptions = {}): Promise<void> {
    await this.#channel.do("snapshot.restore", { snapshot: reference(snapshot) }, options);
  }

  /** Opens a new session with a copy of this one's files and env. */
  async fork(name?: string, options: CallOptions = {}): Promise<Session> {
    return (await this.forkMany(name === undefined ? 1 : [name], options))[0] as Session;
  }

  /** Forks from one snapshot, into sessions of these names or into so many with random ones. */
  async forkMany(names: number | readonly string[], { signal }: CallOptions = {}): Promise<Session[]> {
    const isCount = typeof names === "number";
    const forks = (isCount ? Array.from({ length: names }, randomName) : names).map(
      (name) => new Session(this.#transport, name),
    );
    const fromSnapshot = await this.snapshot({ ttl: FORK_SNAPSHOT_TTL, signal });
    const openings = await Promise.allSettled(forks.map((fork) => fork.open({ fromSnapshot, signal })));
    await new Snapshots(this.#transport).delete(fromSnapshot, { signal }).catch(() => undefined);
    const failure = openings.find((opening) => opening.status === "rejected");
    if (failure) {
      // Nobody else knows the random names.
      if (isCount) await Promise.all(forks.map((fork) => fork.abandon()));
      throw failure.reason;
    }
    return forks;
  }

  /** @internal Closes the session if that can be done soon, on the way out of a call that has failed. */
  async abandon(): Promise<void> {
    await this.#channel.lastWord("session.close", { force: true });
  }
}

/** A session that is deleted at the end of the block that declares it with `await using`. */
export class TemporarySession extends Session implements AsyncDisposable {
  async [Symbol.asyncDispose](): Promise<void> {
    await this.close({ force: true }).catch(ignoring("session_closed"));
  }
}

/** Says whether input failed because of its command, whose own result says why. */
function takesNoMore(error: unknown): boolean {
  const stopped = error instanceof WorkLostError || error instanceof WorkCancelledError;
  return stopped || hasCode(error, "already_finished", "input_closed", "not_found", "session_closed");
}

function exec(command: Command, stdin: string | Uint8Array, data: Omit<Requests["exec"], "command">): Requests["exec"] {
  return {
    ...data,
    command: command as string | string[],
    stdinBase64: platform.toBase64(asBytes(stdin)) || undefined,
  };
}
