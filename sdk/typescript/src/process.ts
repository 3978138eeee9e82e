import { platform } from "#platform";

import { unlessAborted } from "./abort.js";
import { asBytes } from "./bytes.js";
import type { Channel } from "./channel.js";
import { ignoring } from "./codes.js";
import type { CallOptions, WaitOptions, WorkOptions } from "./options.js";
import { Reader } from "./reader.js";
import { CommandResult, type Output } from "./results.js";
import { repeatableAs } from "./retry.js";
import type { Requests } from "./types.js";
import { digestIn, MAX_INPUT, type Request, workId } from "./wire.js";

type Input = Omit<Requests["process.input"], "id" | "source" | "digest">;

/**
 * A command that has been started. Loop over it for its output.
 *
 * It outlives this object and this program, unless it is declared with `await using`, whose end
 * cancels it. Leaving a loop or aborting `wait` only stops the listening.
 */
export class Process implements AsyncIterable<Output>, AsyncDisposable {
  readonly id: string;
  readonly source: string | undefined;
  /** Known if this object started the command, and found it still running. */
  pid: number | undefined;
  readonly #channel: Channel;
  readonly #answers: Request;
  readonly #loop: Reader;
  #finished: Reader | undefined;
  #writing: Promise<unknown> | undefined;

  /** @internal */
  constructor(channel: Channel, answers: Request, id: string, source?: string) {
    this.id = id;
    this.source = source;
    this.#channel = channel;
    this.#answers = answers;
    this.#loop = this.#newReader();
  }

  [Symbol.asyncIterator](): AsyncGenerator<Output, void> {
    return this.output();
  }

  /** Yields output as it comes, from where the last loop stopped. It throws as `wait` does. */
  async *output({ signal }: CallOptions = {}): AsyncGenerator<Output, void> {
    for await (const { output } of this.#loop.read(signal)) if (output) yield output;
    this.#loop.result(CommandResult);
  }

  /**
   * Returns the result with all of the output, as the session's `run` does.
   * The callbacks get what no loop has had. Without any, this takes nothing from a loop.
   */
  async wait(options: WaitOptions = {}): Promise<CommandResult> {
    const looping = options.onStdout ?? options.onStderr ?? this.#loop.ended;
    const reader = looping ? this.#loop : (this.#finished ?? this.#newReader());
    this.#finished = await reader.finish(options);
    return reader.result(CommandResult, options.check);
  }

  /**
   * Writes to the input of a command that has `stdinOpen` or a terminal. It waits while the command
   * does not read. Writes arrive once, and in the order of the calls even if those are not awaited.
   */
  async write(data: string | Uint8Array, { id: given, signal }: WorkOptions = {}): Promise<void> {
    const [bytes, id] = [asBytes(data), workId(given)];
    const pieces = Array.from({ length: Math.ceil(bytes.length / MAX_INPUT) }, (_, n) =>
      platform.toBase64(bytes.subarray(n * MAX_INPUT, (n + 1) * MAX_INPUT)),
    );
    await this.#inTurn(signal, async () => {
      for (const [n, base64] of pieces.entries()) {
        await repeatableAs(id, this.#input({ base64 }, { id: `${id}.${n}`, signal }));
      }
    });
  }

  /** Ends the command's input. On a terminal, that is Ctrl-D. */
  async closeStdin(options: WorkOptions = {}): Promise<void> {
    await this.#inTurn(options.signal, () => this.#input({ close: true }, options));
  }

  /** Changes the size of the command's terminal. */
  async resize(rows: number, cols: number, options: CallOptions = {}): Promise<void> {
    await this.#inTurn(options.signal, () => this.#input({ tty: { rows, cols } }, options));
  }

  /** Sends a signal, such as INT, to the command's process group. */
  async signal(name = "TERM", options: WorkOptions = {}): Promise<void> {
    await this.#channel.do("process.signal", { ...this.#name, signal: name }, options);
  }

  /** Sends SIGKILL. It is no error if the command has ended. */
  async kill(options: CallOptions = {}): Promise<void> {
    await this.signal("KILL", options).catch(ignoring("already_finished"));
  }

  /** Stops the command and all that it started. `wait` then throws WorkCancelledError. */
  async cancel(options: CallOptions = {}): Promise<void> {
    await this.#channel.do("cancel", this.#name, options);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (!this.#loop.ended && !this.#finished) await this.#channel.lastWord("cancel", this.#name);
  }

  get #name(): Requests["cancel"] {
    return { id: this.id, source: this.source, digest: digestIn(this.#answers) };
  }

  #input(input: Input, options: WorkOptions): Promise<unknown> {
    return this.#channel.do("process.input", { ...this.#name, ...input }, options);
  }

  /** What waits behind a write that fails, fails with it, and so leaves no hole in the input. */
  async #inTurn(signal: AbortSignal | undefined, send: () => Promise<unknown>): Promise<void> {
    const turn = (this.#writing = this.#writing?.then(send) ?? send());
    const free = (): void => {
      if (this.#writing === turn) this.#writing = undefined;
    };
    turn.then(free, free);
    await unlessAborted(turn, signal);
  }

  #newReader(): Reader {
    return new Reader(this.#channel.transport, this.#answers, this.id);
  }
}
