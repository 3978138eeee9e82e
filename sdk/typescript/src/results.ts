/** What calls return, besides the types of the OpenAPI file. */

import { platform } from "#platform";

import { type Bytes, join } from "./bytes.js";
import type { CodeError, Entry, ResultData } from "./types.js";

/** A run of a command's output. */
export interface Output {
  readonly stream: "stdout" | "stderr";
  /** A character that is split between two runs comes with the second. */
  readonly text: string;
  readonly data: Bytes;
}

/** Files or processes. If `truncated` is set, some are missing. */
export type Listing<Item = Entry> = Item[] & { readonly truncated: boolean };

/** A snapshot that has just been taken. */
export interface NewSnapshot {
  readonly id: string;
  readonly size: number;
  /** The bytes that no earlier snapshot had stored. */
  readonly added: number;
  readonly files: number;
}

/** How a command, or any other work, ended. */
export class CommandResult {
  readonly id: string;
  /** Whether it succeeded. For a command, that is an exit code of 0. */
  readonly ok: boolean;
  readonly outcome: ResultData["outcome"];
  /** After a signal, 128 plus its number. */
  declare readonly exitCode?: number;
  /** The signal that ended it, such as SIGKILL. */
  declare readonly signal?: string;
  /** A stable code, such as oom_killed. */
  declare readonly reason?: string;
  /** The reason, for people. */
  declare readonly message?: string;
  /** An HTTP harness's answer to a prompt. */
  declare readonly reply?: unknown;
  /** All of standard output, with U+FFFD for what is not UTF-8. */
  readonly stdout: string;
  /** All of standard error, likewise. */
  readonly stderr: string;
  /** Something is missing: it passed a limit, such as the profile's maxOutput, or is no longer stored. */
  readonly truncated: boolean;
  readonly durationMs: number;
  readonly #data: ResultData;
  readonly #output: readonly Output[];
  readonly #bytes: { stdout?: Bytes; stderr?: Bytes } = {};

  /** @internal */
  constructor(id: string, data: ResultData, output: readonly Output[], whole: boolean) {
    this.#data = data;
    this.#output = output;
    this.id = id;
    this.ok = data.outcome === "ok";
    this.outcome = data.outcome;
    this.stdout = this.#runs("stdout")
      .map((run) => run.text)
      .join("");
    this.stderr = this.#runs("stderr")
      .map((run) => run.text)
      .join("");
    this.truncated =
      !whole || data.outcome === "lost" || Boolean(data.capped || data.resultsOmitted || data.resultsObject);
    this.durationMs = data.durationMs ?? 0;
    for (const name of ["exitCode", "signal", "reason", "message", "reply"] as const) {
      if (name in data) Object.assign(this, { [name]: data[name] });
    }
  }

  /** The result as the server gave it, with only the last 16 KiB of output. */
  get data(): ResultData {
    return this.#data;
  }

  get stdoutBytes(): Bytes {
    return (this.#bytes.stdout ??= join(this.#runs("stdout").map((run) => run.data)));
  }

  get stderrBytes(): Bytes {
    return (this.#bytes.stderr ??= join(this.#runs("stderr").map((run) => run.data)));
  }

  #runs(stream: Output["stream"]): Output[] {
    return this.#output.filter((run) => run.stream === stream);
  }
}

/** How code in an interpreter ended. */
export class CodeResult extends CommandResult {
  /** What it displayed and evaluated to, each as a map from MIME type to data. */
  readonly results: Record<string, unknown>[] = this.data.results ?? [];
  /** The value of the last expression as plain text, if it had one. */
  readonly text = this.results[this.data.mainResult ?? -1]?.["text/plain"] as string | undefined;
  /** The exception that ended it. */
  readonly error: CodeError | undefined = this.data.error;
  /** Whether it ran in a new interpreter, with no earlier variables. */
  readonly newContext: boolean = this.data.newContext ?? false;

  /** Each plot, as a PNG file. */
  get images(): Bytes[] {
    const encoded = this.results.map((result) => result["image/png"]);
    return encoded.filter((image) => typeof image === "string").map((image) => platform.fromBase64(image));
  }
}
