/** Finds the gateway. */

import { platform } from "#platform";

import { unusable } from "./codes.js";

export interface ConnectionOptions {
  /** The gateway's address. The default is LULLWAKE_URL, or else that of a running `lullwake dev`. */
  url?: string | undefined;
  /** The default is LULLWAKE_TOKEN, or else that dev's. */
  token?: string | undefined;
  /** The folder of the dev to use. The default is LULLWAKE_DIR, or ~/.lullwake. */
  dir?: string | undefined;
}

export interface Connection {
  url: string;
  token: string;
  /** Set if it is that of a `lullwake dev`. */
  dir?: string;
}

/** Goes by the options, then the environment, then the file of a running dev. It returns how to look again. */
export function finder({ url, token, dir }: ConnectionOptions): () => Connection {
  if (dir === undefined || url !== undefined) {
    url ??= platform.variable("LULLWAKE_URL");
    token ??= platform.variable("LULLWAKE_TOKEN");
  }
  if (url === undefined) {
    return () => {
      const dev = platform.readDev(dir);
      dir = dev.dir;
      return { ...checked(dev.url, token ?? dev.token), dir };
    };
  }
  if (token === undefined) throw unusable("the gateway's URL needs a token: pass token, or set LULLWAKE_TOKEN");
  const connection = checked(url, token);
  return () => connection;
}

function checked(url: string, token: string): Connection {
  if (!/^[!-~]+$/.test(token.trim())) throw unusable("the token is empty, or has characters that no token has");
  const parsed = URL.canParse(url) ? new URL(url) : undefined;
  if (!parsed || !/^https?:$/.test(parsed.protocol) || parsed.href !== parsed.origin + parsed.pathname) {
    throw unusable("the gateway's URL must be like https://lullwake.example.com");
  }
  return { url: parsed.href.replace(/\/+$/, ""), token: token.trim() };
}
