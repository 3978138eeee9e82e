import { packTar } from "modern-tar";

import { platform } from "#platform";

import { asBytes, type Bytes, readAll } from "./bytes.js";
import type { Channel } from "./channel.js";
import { ignoring } from "./codes.js";
import { InvalidError } from "./errors.js";
import type { CallOptions, DownloadOptions, QueueOptions, WorkOptions, WriteOptions } from "./options.js";
import { Reader } from "./reader.js";
import type { Listing } from "./results.js";
import { Download, put } from "./transfer.js";
import type { Entry, Requests } from "./types.js";
import { Watch } from "./watch.js";
import { digestIn, quote, workId } from "./wire.js";

type Options<Type extends keyof Requests> = Omit<Requests[Type], "path"> & CallOptions;

/**
 * A session's files. A path is relative to the workspace, unless it is absolute.
 * Each call takes its turn behind the session's earlier work, unless it has `queue: false`.
 */
export class Files {
  readonly #channel: Channel;

  /** @internal */
  constructor(channel: Channel) {
    this.#channel = channel;
  }

  /** Returns a file's text, which must be UTF-8. */
  async read(path: string, options: QueueOptions = {}): Promise<string> {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(await this.readBytes(path, options));
  }

  /** Returns a file's content. */
  readBytes(path: string, options: QueueOptions = {}): Promise<Bytes> {
    return readAll(this.readStream(path, options));
  }

  /** Yields a file's content, in constant memory. */
  readStream(path: string, options: QueueOptions = {}): AsyncGenerator<Bytes, void> {
    return new Download(this.#channel, { path }, options)[Symbol.asyncIterator]();
  }

  /** Writes a file, making its folders. A stream goes by way of a temporary file, so that it can be sent again. */
  async write(
    path: string,
    data: string | Uint8Array | Blob | AsyncIterable<Uint8Array>,
    options: WriteOptions = {},
  ): Promise<void> {
    if (typeof data === "object" && Symbol.asyncIterator in data) {
      await platform.spool(data, (content) => put(this.#channel, path, content, options), options.signal);
    } else {
      await put(this.#channel, path, { body: data instanceof Blob ? data : asBytes(data) }, options);
    }
  }

  /** Writes files below a folder in one call, which is much faster than a call for each. */
  async writeMany(
    files: Readonly<Record<string, string | Uint8Array>>,
    { folder = ".", ...options }: QueueOptions & { folder?: string } = {},
  ): Promise<void> {
    const entries = Object.entries(files).map(([name, content]) => {
      // The sandbox would refuse it too, but only after writing the files ahead of it.
      if (/^\/|(^|\/)\.\.\/|(^|\/)\.{0,2}$|\0/.test(name)) {
        throw new InvalidError(`each name must be that of a file below the folder, not ${quote(name)}`, {
          code: "invalid_path",
        });
      }
      const body = asBytes(content);
      return { header: { name, size: body.length }, body };
    });
    await put(this.#channel, folder, { body: await packTar(entries), archive: true }, options);
  }

  /** Makes `path` a copy of a file or folder here, in constant memory. A folder that is there is merged with it. */
  async upload(local: string, path: string, options: WorkOptions & QueueOptions = {}): Promise<void> {
    await platform.withLocal(local, (content) => put(this.#channel, path, content, options));
  }

  /**
   * Makes `local` a copy of a file or folder, in constant memory. A folder that is there is merged with it.
   * Nothing is written outside `local`, and nothing appears before all has come.
   */
  async download(path: string, local: string, options: DownloadOptions = {}): Promise<void> {
    await platform.save(local, (archive) => new Download(this.#channel, { path, archive }, options), options);
  }

  /** Returns a folder's entries, in path order. A listing of over 768 KiB is `truncated`. */
  async list(path = ".", { signal, ...data }: Options<"file.list"> = {}): Promise<Listing> {
    const { entries = [], truncated = false } = await this.#channel.do("file.list", { ...data, path }, { signal });
    return Object.assign(entries, { truncated });
  }

  /** Describes a file, a folder or a symlink. */
  async stat(path: string, { signal, ...data }: Options<"file.stat"> = {}): Promise<Entry> {
    return (await this.#channel.do("file.stat", { ...data, path }, { signal })).entry as Entry;
  }

  /** Says whether there is anything at a path. */
  async exists(path: string, options: Options<"file.stat"> = {}): Promise<boolean> {
    return (await this.stat(path, options).catch(ignoring("not_found", "not_directory"))) !== undefined;
  }

  /** Makes a folder and its parents, unless it is there. */
  async mkdir(path: string, { id, signal, ...data }: Options<"file.mkdir"> & WorkOptions = {}): Promise<void> {
    await this.#channel.do("file.mkdir", { ...data, path }, { id, signal });
  }

  /** Moves a file or a folder, as mv would. */
  async move(path: string, to: string, { id, signal, ...data }: WorkOptions & QueueOptions = {}): Promise<void> {
    await this.#channel.do("file.move", { ...data, path, to }, { id, signal });
  }

  /** Removes a file or a folder, which must be empty unless `recursive` is set. */
  async remove(path: string, { id, signal, ...data }: Options<"file.remove"> & WorkOptions = {}): Promise<void> {
    await this.#channel.do("file.remove", { ...data, path }, { id, signal });
  }

  /** Replaces text that occurs exactly once in a file. */
  async edit(
    path: string,
    old: string,
    replacement: string,
    { id, signal, ...data }: WorkOptions & QueueOptions = {},
  ): Promise<void> {
    await this.#channel.do("file.edit", { ...data, path, old, new: replacement }, { id, signal });
  }

  /** Returns once a watch is in place, so that it sees every later change. */
  async watch(path = ".", { id: given, signal, ...data }: Options<"file.watch"> & WorkOptions = {}): Promise<Watch> {
    const [channel, id] = [this.#channel, workId(given)];
    return await channel.cancelling(id, signal, async (name) => {
      const answers = await channel.store("file.watch", { ...data, path }, id, signal);
      name.digest = digestIn(answers);
      const watch = new Watch(channel, new Reader(channel.transport, answers, id));
      // The first change says that it is ready.
      const changes = watch.changes({ signal });
      await changes.next();
      await changes.return();
      return watch;
    });
  }
}
