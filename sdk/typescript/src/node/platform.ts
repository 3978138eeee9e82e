/** The platform of Node.js, and of the runtimes that have its modules. */

import { Buffer } from "node:buffer";
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import { env } from "node:process";

import { ADVICE, unusable } from "../codes.js";
import type { Platform } from "../platform.js";
import { errno } from "./disk.js";
import { save } from "./save.js";
import { spool, withLocal } from "./upload.js";

function variable(name: string): string | undefined {
  return env[name] || undefined;
}

function readDev(given: string | undefined): ReturnType<Platform["readDev"]> {
  const dir = resolve(given ?? variable("LULLWAKE_DIR") ?? resolve(homedir(), ".lullwake"));
  const path = resolve(dir, "connection.json");
  try {
    const { httpUrl: url, token } = JSON.parse(readFileSync(path, "utf8")) as Record<string, unknown>;
    if (typeof url === "string" && typeof token === "string") return { url, token, dir };
  } catch (error) {
    if (errno(error) === "ENOENT") throw unusable(`no lullwake dev is running in ${dir}. ${ADVICE}`);
    // The parser's message would quote the token.
    throw unusable(`cannot read ${path}: ${errno(error) ?? "it is not a JSON object"}`);
  }
  throw unusable(`cannot read ${path}: it has no httpUrl or no token`);
}

export const platform: Platform = {
  variable,
  readDev,
  toBase64: (bytes) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString("base64"),
  fromBase64: (text) => Buffer.from(text, "base64"),
  spool,
  withLocal,
  save,
};
