/** Moves a file's content to and from the gateway. */

import type { Bytes } from "./bytes.js";
import type { Channel } from "./channel.js";
import { ConflictError, LimitError } from "./errors.js";
import type { DownloadOptions, WriteOptions } from "./options.js";
import type { LocalContent, RemoteContent } from "./platform.js";
import { Patience } from "./retry.js";
import { query, required, workId } from "./wire.js";

/** The gateway says that a transfer stands still before fetch would give up on it, at 5 minutes. */
const WAIT = "4m";
const SILENCE = 270_000;

export async function put(
  channel: Channel,
  path: string,
  { body, size, ...local }: LocalContent,
  options: WriteOptions,
): Promise<void> {
  const { id: given, signal, mode = local.mode, ...flags } = options;
  const id = workId(given);
  const parameters = {
    ...flags,
    path: required(path, "a path"),
    mode: mode?.toString(8).padStart(4, "0"),
    archive: local.archive,
    profile: channel.profile,
    wait: WAIT,
  };
  const headers = {
    "Content-Type": "application/octet-stream",
    "Idempotency-Key": id,
    ...(size !== undefined && { "Content-Length": String(size) }),
  };
  // The answer comes only after the body, however long that takes.
  await channel.transport.call(
    { method: "PUT", path: `${channel.path}/files/${query(parameters)}`, headers, body, id, silence: Infinity },
    signal,
  );
}

/** Yields each byte once. After a broken connection it goes on, if the content is the same. */
export class Download implements RemoteContent {
  mode = 0o600;

  constructor(
    private readonly channel: Channel,
    private readonly target: { path: string; archive?: boolean },
    private readonly options: DownloadOptions,
  ) {}

  async *[Symbol.asyncIterator](): AsyncGenerator<Bytes, void> {
    const { transport } = this.channel;
    const { signal, queue, maxSize = Infinity } = this.options;
    const path = `${this.channel.path}/files/${query({ ...this.target, path: required(this.target.path, "a path"), queue, wait: WAIT })}`;
    let [received, version] = [0, ""];
    const opened = ({ status, headers }: Response): void => {
      if (received > 0 && status !== 206) throw cannotResume();
      version = headers.get("ETag") ?? "";
      this.mode = parseInt(headers.get("Lullwake-Mode") ?? "600", 8) & 0o777;
    };
    for (const patience = new Patience(); ;) {
      const headers = received > 0 ? { Range: `bytes=${received}-`, "If-Match": version } : undefined;
      try {
        for await (const chunk of transport.attempt(
          { method: "GET", path, headers, silence: SILENCE },
          signal,
          opened,
        )) {
          received += chunk.length;
          if (received > maxSize)
            throw new LimitError(`the download is over maxSize, ${maxSize} bytes`, { code: "too_large" });
          patience.progress();
          yield chunk;
        }
        return;
      } catch (error) {
        await transport.recover(error, patience, signal);
        if (received > 0 && !version) throw cannotResume();
      }
    }
  }
}

function cannotResume(): ConflictError {
  return new ConflictError("the download was cut off, and the content may have changed", { code: "changed" });
}
