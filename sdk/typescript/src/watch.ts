import type { Channel } from "./channel.js";
import { WorkCancelledError } from "./errors.js";
import type { CallOptions } from "./options.js";
import type { Reader } from "./reader.js";
import { CommandResult } from "./results.js";
import { type FileChange, isEvent } from "./types.js";

/**
 * Loop over it for each change. A change of the kind `missed` marks a gap.
 * The loop ends when the watch is closed, and throws if anything else ends it, such as a suspend.
 */
export class Watch implements AsyncIterable<FileChange>, AsyncDisposable {
  readonly id: string;
  readonly #channel: Channel;
  readonly #reader: Reader;
  #nextIndex = 0;
  #closed = false;

  /** @internal */
  constructor(channel: Channel, reader: Reader) {
    this.id = reader.id;
    this.#channel = channel;
    this.#reader = reader;
  }

  [Symbol.asyncIterator](): AsyncGenerator<FileChange, void> {
    return this.changes();
  }

  /** Yields changes as they come, from where the last loop stopped. */
  async *changes({ signal }: CallOptions = {}): AsyncGenerator<FileChange, void> {
    for await (const { event } of this.#reader.read(signal)) {
      if (event && isEvent(event, "dev.lullwake.file.change") && event.data.index >= this.#nextIndex) {
        this.#nextIndex = event.data.index + 1;
        yield event.data;
      }
    }
    try {
      this.#reader.result(CommandResult, true);
    } catch (error) {
      if (!(this.#closed && error instanceof WorkCancelledError)) throw error;
    }
  }

  /** Stops watching. */
  async close(options: CallOptions = {}): Promise<void> {
    this.#closed = true;
    await this.#channel.do("cancel", { id: this.id }, options);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#closed = true;
    await this.#channel.lastWord("cancel", { id: this.id });
  }
}
