/** The platform where there is no file system, such as a browser. */

import { unusable } from "./codes.js";
import { ConfigError } from "./errors.js";
import type { Platform } from "./platform.js";

function noFiles(): never {
  throw new ConfigError("there are no local files here: use read and write", { code: "unsupported" });
}

export const platform: Platform = {
  variable: () => undefined,
  readDev() {
    throw unusable("give the client a url and a token");
  },
  toBase64: (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join("")),
  fromBase64: (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0)),
  async spool(stream, use, signal) {
    // A browser keeps a large Blob on disk.
    let body = new Blob([]);
    for await (const chunk of stream) {
      signal?.throwIfAborted();
      body = new Blob([body, chunk]);
    }
    await use({ body });
  },
  withLocal: noFiles,
  save: noFiles,
};
