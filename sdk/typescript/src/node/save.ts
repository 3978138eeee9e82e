/** Takes a download aside, and moves it into place once it is whole. */

import type { Stats } from "node:fs";
import { chmod, lstat, mkdir, readdir, rename, rm, stat } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";

import { hasCode } from "../codes.js";
import { ConflictError } from "../errors.js";
import type { DownloadOptions } from "../options.js";
import type { RemoteContent } from "../platform.js";
import { quote } from "../wire.js";
import { errno, withScratch, writeNew } from "./disk.js";
import { unpack } from "./unpack.js";

const MAX_RESTARTS = 3;

export async function save(
  local: string,
  open: (archive: boolean) => RemoteContent,
  { keepLinks = false }: DownloadOptions,
): Promise<void> {
  const target = resolve(local);
  // On the target's file system, so that the copy can be renamed.
  const home = (await describe(lstat, target))?.isDirectory() ? target : dirname(target);
  await mkdir(home, { recursive: true });
  await withScratch(home, async (scratch) => {
    const copy = join(scratch, "copy");
    for (let archive = false, restarts = 0; ;) {
      const content = open(archive);
      try {
        await (archive ? unpack(content, copy, keepLinks) : writeNew(copy, content));
        await (archive ? moveIn(copy, target) : placeFile(copy, target, content.mode));
        return;
      } catch (error) {
        if (!archive && hasCode(error, "is_directory")) archive = true;
        else if (!hasCode(error, "changed") || ++restarts > MAX_RESTARTS) throw error;
        await rm(copy, { recursive: true, force: true });
      }
    }
  });
}

/** Replaces a file or a symlink, which may have come from a sandbox and so is not followed. */
async function placeFile(copy: string, target: string, mode: number): Promise<void> {
  if ((await describe(stat, target))?.isFile() === false) {
    throw inTheWay(target, "it is not a file, and the destination names the copy itself");
  }
  // The file was made with what the umask allows, and gets no more than that.
  const allowed = (await stat(copy)).mode;
  await chmod(copy, mode & (allowed | ((allowed & 0o444) >> 2)));
  await rename(copy, target);
}

/** Moves a folder, or merges it with one that is there, following no link in that. */
async function moveIn(copy: string, target: string): Promise<void> {
  if ((await describe(lstat, target))?.isSymbolicLink()) {
    throw inTheWay(target, "it is a symlink; name the folder that it leads to");
  }
  const moves: [string, string][] = [];
  async function plan(from: string, to: string, isFolder: boolean): Promise<void> {
    const there = await describe(lstat, to);
    if (there && there.isDirectory() !== isFolder) throw inTheWay(to, "only one of it and its copy is a folder");
    if (!there || !isFolder) {
      moves.push([from, to]);
      return;
    }
    for (const child of await readdir(from, { withFileTypes: true })) {
      await plan(join(from, child.name), join(to, child.name), child.isDirectory());
    }
  }
  await plan(copy, target, true);
  for (const [from, to] of moves) await rename(from, to);
}

async function describe(how: (path: string) => Promise<Stats>, path: string): Promise<Stats | undefined> {
  try {
    return await how(path);
  } catch (error) {
    if (errno(error) === "ENOENT") return undefined;
    throw error;
  }
}

function inTheWay(path: string, why: string): ConflictError {
  return new ConflictError(`${quote(path)} is in the way: ${why}`, { code: "already_exists" });
}
