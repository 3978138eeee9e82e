/** Unpacks a folder that comes from a sandbox, and so cannot be trusted. */

import { linkSync, mkdirSync, symlinkSync, utimesSync } from "node:fs";
import { dirname, join, sep } from "node:path";

import { createTarDecoder } from "modern-tar";

import { streamOf } from "../bytes.js";
import { UnsafeArchiveError } from "../errors.js";
import { quote } from "../wire.js";
import { errno, pacer, writeNew } from "./disk.js";

const MAX_ENTRIES = 1 << 20;
const MAX_DEPTH = 256;
const MAX_NAME = 4096;
/** Failures that are the archive's fault, unlike a full disk. */
const MISFITS = new Set(["EEXIST", "ENOENT", "ENOTDIR"]);

/** Makes a new folder from a tar archive. Its files hold no more than the archive does. */
export async function unpack(archive: AsyncIterable<Uint8Array>, into: string, keepLinks: boolean): Promise<void> {
  mkdirSync(into);
  const folders = new Set([into]);
  const links: { name: string; target: string; path: string }[] = [];
  const failures = new Set<unknown>();
  const pace = pacer();
  let [name, count] = [".", 0];
  try {
    const entries = streamOf(archive, (error) => failures.add(error)).pipeThrough(createTarDecoder({ strict: true }));
    for await (const { header, body } of entries) {
      await pace();
      name = header.name;
      if (++count > MAX_ENTRIES) throw unsafe(name, "is one entry too many");
      const { type, mode = 0o644, mtime, linkname: target = "" } = header;
      const parts = partsOf(name);
      const path = join(into, ...parts);
      if (parts.length > 0 && !folders.has(dirname(path))) {
        mkdirSync(dirname(path), { recursive: true });
        folders.add(dirname(path));
      }
      if (type === "file") {
        await writeNew(path, body, mode & 0o777);
        if (mtime) utimesSync(path, mtime, mtime);
        continue;
      }
      await body.cancel();
      if (type === "directory") {
        mkdirSync(path, { recursive: true, mode: (mode & 0o777) | 0o700 });
        folders.add(path);
      } else if (type === "link") {
        linkSync(join(into, ...partsOf(target)), path);
      } else if (type !== "symlink" || target.length > MAX_NAME) {
        throw unsafe(name, "is not a file, a folder or a link");
      } else if (keepLinks || staysInside(target, parts.length - 1)) {
        links.push({ name, target, path });
      } else {
        throw unsafe(name, "is a link that leads outside; see keepLinks");
      }
    }
    // Last, when every folder is made, so that nothing is written through one.
    for (const each of links) {
      await pace();
      name = each.name;
      symlinkSync(each.target, each.path);
    }
  } catch (error) {
    const code = errno(error);
    if (failures.has(error) || error instanceof UnsafeArchiveError || (code && !MISFITS.has(code))) throw error;
    throw unsafe(name, code ? "does not fit the rest of the archive" : "or what follows it is damaged", error);
  }
}

function split(path: string): string[] {
  return path.split("/").filter((part) => part !== "" && part !== ".");
}

function partsOf(name: string): string[] {
  const parts = split(name);
  if (name.startsWith("/") || name.length > MAX_NAME || parts.length > MAX_DEPTH || !parts.every(goesDown)) {
    throw unsafe(name, "leads outside, or is too deep");
  }
  return parts;
}

/** Windows also splits a name at a backslash or a colon, and drops its last dots and spaces. */
function goesDown(part: string): boolean {
  return part !== ".." && (sep === "/" || !/[\\:]|[. ]$/.test(part));
}

/** Allows `..` only at the start: after a name, which may be a link too, it leads anywhere. */
function staysInside(target: string, depth: number): boolean {
  const parts = split(target);
  const ups = [...parts, ""].findIndex((part) => part !== "..");
  return !target.startsWith("/") && ups <= depth && parts.slice(ups).every(goesDown);
}

function unsafe(name: string, why: string, cause?: unknown): UnsafeArchiveError {
  return new UnsafeArchiveError(`in the folder, ${quote(name)} ${why}`, { code: "unsafe_archive", cause });
}
