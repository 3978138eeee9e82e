/** Puts one piece of work's answers together. */

import { platform } from "#platform";

import type { Bytes } from "./bytes.js";
import { classFor } from "./codes.js";
import { CommandError } from "./errors.js";
import type { PromptOptions } from "./options.js";
import { CommandResult, type Output } from "./results.js";
import type { Transport } from "./transport.js";
import { isEvent, type ResultData, type SessionEvent } from "./types.js";
import type { Request } from "./wire.js";

const encoder = new TextEncoder();

/** Standard output or standard error. */
class Stream {
  readonly #decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  #offset = 0;
  whole = true;

  constructor(private readonly name: Output["stream"]) {}

  *add(offset: number, run: Bytes): Generator<Output, void> {
    this.whole &&= offset <= this.#offset;
    const data = run.subarray(Math.max(0, this.#offset - offset));
    if (data.length === 0) return;
    this.#offset = offset + run.length;
    yield { stream: this.name, text: this.#decoder.decode(data, { stream: true }), data };
  }

  *end(result: ResultData): Generator<Output, void> {
    // Output events expire before a result does, and that has the last 16 KiB.
    if (this.#offset === 0)
      yield* this.add(result[`${this.name}Omitted`] ?? 0, encoder.encode(result[this.name] ?? ""));
    this.whole &&= this.#offset >= (result[`${this.name}Bytes`] ?? 0);
    const text = this.#decoder.decode();
    if (text) yield { stream: this.name, text, data: new Uint8Array() };
  }
}

/** What an answer has for the caller to see. */
export type News = { output: Output; event?: never } | { event: SessionEvent; output?: never };

/** Reads one piece of work's answers. After an interruption it goes on where it was. */
export class Reader {
  readonly #streams = { stdout: new Stream("stdout"), stderr: new Stream("stderr") };
  readonly #output: Output[] = [];
  readonly #unread: News[] = [];
  #cursor = "";
  #result: ResultData | undefined;

  constructor(
    private readonly transport: Transport,
    private readonly request: Request,
    readonly id: string,
  ) {}

  /** Whether the result has come. */
  get ended(): boolean {
    return this.#result !== undefined;
  }

  /** Yields what is left before the result. */
  async *read(signal: AbortSignal | undefined): AsyncGenerator<News, void> {
    yield* this.#drain();
    if (this.#result) return;
    // On past the result to the stream's end, which frees the connection for reuse.
    for await (const event of this.transport.follow(this.request, this.#cursor, () => this.ended, signal)) {
      if (!this.ended) this.#take(event);
      yield* this.#drain();
    }
  }

  /** Reads to the end. */
  async finish({ signal, onStdout, onStderr, onEvent }: PromptOptions): Promise<this> {
    for await (const { output, event } of this.read(signal)) {
      if (event) await onEvent?.(event);
      else if (output.text) await (output.stream === "stdout" ? onStdout : onStderr)?.(output.text);
    }
    return this;
  }

  /** Returns the result if the work ran to its own end, or with `check` if it succeeded. */
  result<Result extends CommandResult>(
    type: new (...args: ConstructorParameters<typeof CommandResult>) => Result,
    check = false,
  ): Result {
    const data = this.#result;
    if (!data) throw new Error("the result has not been read");
    const result = new type(this.id, data, this.#output, this.#streams.stdout.whole && this.#streams.stderr.whole);
    const ran = data.outcome === "failed" && (data.exitCode ?? data.error) !== undefined && data.reason !== "no_kernel";
    if (result.ok || (ran && !check)) return result;
    const code = data.reason ?? data.outcome;
    throw new (ran ? CommandError : classFor(data.outcome, code))(explain(data), { code, id: this.id, result });
  }

  *#drain(): Generator<News, void> {
    for (let news; (news = this.#unread.shift());) yield news;
  }

  #take(event: SessionEvent): void {
    this.#cursor = event.cursor;
    if (isEvent(event, "dev.lullwake.output")) {
      const { stream, offset, text = "", base64 } = event.data;
      this.#keep(this.#streams[stream].add(offset, base64 ? platform.fromBase64(base64) : encoder.encode(text)));
    } else if (isEvent(event, "dev.lullwake.result")) {
      this.#result = event.data;
      for (const stream of Object.values(this.#streams)) this.#keep(stream.end(event.data));
    } else {
      this.#unread.push({ event });
    }
  }

  #keep(runs: Iterable<Output>): void {
    for (const output of runs) {
      this.#output.push(output);
      this.#unread.push({ output });
    }
  }
}

function explain({ outcome, reason, message, error, exitCode, stderr = "" }: ResultData): string {
  if (error) return `${outcome}: ${error.name}: ${error.value}`;
  if (outcome === "failed" && exitCode && !message) return `exit code ${exitCode}\n${stderr.slice(-2000)}`.trimEnd();
  return message ?? reason ?? outcome;
}
