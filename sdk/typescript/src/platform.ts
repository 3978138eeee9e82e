import type { Bytes } from "./bytes.js";
import type { DownloadOptions } from "./options.js";

/** Content that can be read again for another try. */
export interface Content {
  body: Uint8Array | Blob | (() => AsyncIterable<Uint8Array>);
  /** With that of a stream known, one that is too large is refused before it is sent. */
  size?: number;
}

/** A file of this machine, or a folder as a tar archive. */
export interface LocalContent extends Content {
  mode?: number;
  archive?: boolean;
}

/** A file of the sandbox, or a folder as a tar archive. */
export interface RemoteContent extends AsyncIterable<Uint8Array> {
  /** Known once it has been read. */
  readonly mode: number;
}

/** What differs between Node.js and a browser. The import "#platform" is the one that suits. */
export interface Platform {
  variable(name: string): string | undefined;
  /** Reads how to reach the `lullwake dev` that uses a folder, or the default one. */
  readDev(dir: string | undefined): { url: string; token: string; dir: string };
  toBase64(bytes: Uint8Array): string;
  fromBase64(text: string): Bytes;
  /** Keeps what can be read only once, for as long as `use` takes. */
  spool(
    stream: AsyncIterable<Uint8Array>,
    use: (content: Content) => Promise<void>,
    signal?: AbortSignal,
  ): Promise<void>;
  withLocal(path: string, use: (content: LocalContent) => Promise<void>): Promise<void>;
  /** Makes `path` a copy of a file, or else of a folder, once all of it has come. */
  save(path: string, open: (archive: boolean) => RemoteContent, options: DownloadOptions): Promise<void>;
}
