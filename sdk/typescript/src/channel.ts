/** Sends a session work, and reads the answers. */

import { LullwakeError } from "./errors.js";
import type { PromptOptions, WorkOptions } from "./options.js";
import { Reader } from "./reader.js";
import { CommandResult } from "./results.js";
import { repeatableAs } from "./retry.js";
import type { Transport } from "./transport.js";
import type { Receipt, Requests, ResultData } from "./types.js";
import { posting, query, type Request, segment, workId } from "./wire.js";

/** For how many milliseconds an interrupted call tries to cancel its work. */
const LAST_WORD = 2000;

/** The data of each type of event. A prompt's is any JSON. */
type Data = Omit<Requests, "prompt"> & { prompt: unknown };

/** The way to one session. */
export class Channel {
  constructor(
    readonly transport: Transport,
    readonly name: string,
    readonly profile: string | undefined,
  ) {}

  get path(): string {
    return `/v1/sessions/${segment(this.name)}`;
  }

  /** Sends an event that must succeed. */
  async do<Type extends keyof Data>(type: Type, data: Data[Type], { id, signal }: WorkOptions): Promise<ResultData> {
    const reader = await this.#reader(type, data, workId(id)).finish({ signal });
    return reader.result(CommandResult, true).data;
  }

  /** Sends work that is to end with the call. */
  async run<Type extends keyof Data>(type: Type, data: Data[Type], options: PromptOptions): Promise<Reader> {
    const reader = this.#reader(type, data, workId(options.id));
    return await this.cancelling(reader.id, options.signal, () => reader.finish(options));
  }

  /** Sends an event, and as soon as it is stored returns the request for its answers. */
  async store<Type extends keyof Data>(
    type: Type,
    data: Data[Type],
    id: string,
    signal?: AbortSignal,
  ): Promise<Request> {
    const receipt = await this.transport.call<Receipt>(this.#request(type, data, id, 0), signal);
    return { method: "GET", path: receipt.url, id };
  }

  /** Returns the request for the answers to an event that anyone has sent. */
  earlier(id: string, source: string | undefined): Request {
    return { method: "GET", path: `${this.path}/work/${segment(id)}${query({ source })}`, id };
  }

  /** Cancels work if its call is aborted, or one of its callbacks fails. The call may add the digest to its name. */
  async cancelling<T>(
    id: string,
    signal: AbortSignal | undefined,
    call: (name: Requests["cancel"]) => Promise<T>,
  ): Promise<T> {
    signal?.throwIfAborted();
    const name = { id };
    try {
      return await repeatableAs(id, call(name));
    } catch (error) {
      // If it is Lullwake that failed, the caller can go on with the id.
      if (!(error instanceof LullwakeError && error.id === id)) await this.lastWord("cancel", name);
      throw error;
    }
  }

  /** Tries briefly to store an event, on the way out of a call whose own error matters more. */
  async lastWord<Type extends keyof Data>(type: Type, data: Data[Type]): Promise<void> {
    await this.store(type, data, workId(), AbortSignal.timeout(LAST_WORD)).catch(() => undefined);
  }

  #reader(type: string, data: unknown, id: string): Reader {
    return new Reader(this.transport, this.#request(type, data, id), id);
  }

  #request(type: string, data: unknown, id: string, wait?: number): Request {
    const path = `${this.path}/${type}${query({ profile: this.profile, wait })}`;
    return { ...posting(path, data, { "Idempotency-Key": id }), id };
  }
}
