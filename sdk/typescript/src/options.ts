/** The last argument of each call. The server has the defaults, and refuses what it does not know. */

import type { Duration, Requests, SessionEvent } from "./types.js";

export interface CallOptions {
  /** Ends the call, which throws the signal's reason. */
  signal?: AbortSignal | undefined;
}

export interface WorkOptions extends CallOptions {
  /**
   * Names the work, which starts at most once for each id. A call that is repeated with one, even by
   * another program, gets the first one's output and result. The default is random.
   */
  id?: string | undefined;
}

export interface QueueOptions extends CallOptions {
  /** If false, run now, beside earlier work. By default a session's calls take turns. */
  queue?: boolean | undefined;
}

export interface Listeners {
  /** Called with text as it comes. If it returns a promise, the next call waits for that. */
  onStdout?: ((text: string) => unknown) | undefined;
  /** The same for standard error. */
  onStderr?: ((text: string) => unknown) | undefined;
}

export interface WaitOptions extends CallOptions, Listeners {
  /** Throw CommandError if the command or the code fails. */
  check?: boolean | undefined;
}

/** A line for `sh -c`, or a program and its arguments. */
export type Command = string | readonly string[];

export interface CommandOptions
  extends WorkOptions, QueueOptions, Pick<Requests["exec"], "cwd" | "env" | "preferBash"> {
  /** Stop it and throw WorkTimeoutError after this: "30s", or a number of seconds. The default is the profile's, but `start` has none. */
  timeout?: Duration | undefined;
}

export interface RunOptions extends CommandOptions, WaitOptions {
  /** All of standard input. */
  stdin?: string | Uint8Array | undefined;
}

export interface StartOptions
  extends CommandOptions, Pick<Requests["exec"], "stdinOpen" | "tty" | "keepAwake" | "tag"> {
  /** Up to 256 KiB of standard input. With `stdinOpen`, the process's `write` takes any amount. */
  stdin?: string | Uint8Array | undefined;
}

export interface TerminalOptions extends Omit<StartOptions, "stdin" | "stdinOpen" | "tty"> {
  /** The default is bash, or else sh. */
  command?: Command | undefined;
  /** @default 24 */
  rows?: number | undefined;
  /** @default 80 */
  cols?: number | undefined;
}

export interface CodeOptions extends WorkOptions, WaitOptions, Omit<Requests["code.run"], "code"> {}

export interface PromptOptions extends WorkOptions, Listeners {
  /** Called with each event that the agent emits during the turn. */
  onEvent?: ((event: SessionEvent) => unknown) | undefined;
}

/** A snapshot, or its id, its name, or SESSION/NAME. */
export type SnapshotRef = string | { readonly id: string };

/** What is left out keeps its value, which at first is the profile's. A timer of 0 is off. */
export interface OpenOptions extends WorkOptions, Omit<Requests["session.open"], "from"> {
  /** Start a new session with a copy of this snapshot's files and env. */
  fromSnapshot?: SnapshotRef | undefined;
}

export interface ForceOptions extends WorkOptions {
  /** Do not wait for earlier work. */
  force?: boolean | undefined;
}

export interface SourceOptions extends CallOptions {
  /** The source of the work's event, if that was not sent by an SDK. */
  source?: string | undefined;
}

export interface EventsOptions extends CallOptions {
  kind?: "state" | "output" | "result" | "agent" | undefined;
  /** An event's `cursor`, or "now", which is when the loop begins. */
  after?: string | undefined;
  /** Pass over all but this many of the stored events. */
  last?: number | undefined;
  /** If false, end with the stored events. */
  follow?: boolean | undefined;
}

export type AlarmOptions = WorkOptions &
  Pick<Requests["session.wake"], "name" | "event"> &
  ({ after: Duration; at?: never } | { at: Date | string; after?: never }) & {
    /** The data of a turn that the agent then gets, in place of a whole `event`. */
    prompt?: unknown;
  };

export interface WriteOptions extends WorkOptions, QueueOptions {
  /** Permissions, such as 0o755. */
  mode?: number | undefined;
  append?: boolean | undefined;
}

export interface DownloadOptions extends QueueOptions {
  /** The most bytes to take. The profile's maxFileSize applies in any case. */
  maxSize?: number | undefined;
  /**
   * Keep symlinks that lead out of the folder, as those of a virtual environment do. By default they
   * throw UnsafeArchiveError, since whoever reads the copy would be led to this machine's own files.
   */
  keepLinks?: boolean | undefined;
}

export interface LinkOptions extends CallOptions {
  /** Where the link leads. */
  path?: string | undefined;
  /** How long a visit lasts, or a lasting link. Neither outlasts the client's token. */
  ttl?: Duration | undefined;
  /** Make one to share, which works until it is revoked or the session closes. */
  lasting?: boolean | undefined;
  /** What a lasting link is listed as. */
  name?: string | undefined;
  /** Have the server see localhost as its host, as Vite wants. */
  localhost?: boolean | undefined;
}

/** One of the things that a token may do. */
export type Scope = "read" | "exec" | "files" | "ports" | "manage";

export interface TokenOptions extends CallOptions {
  ttl?: Duration | undefined;
  /** Some of the client's own, which are the default. */
  scopes?: readonly Scope[] | undefined;
}
