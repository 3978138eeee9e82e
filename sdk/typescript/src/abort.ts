const listeners = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls a function at an abort, until the one that is returned is called. Any number of calls may
 * share a signal, and Node.js warns of more than ten listeners, so they share one.
 */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (!signal) return () => undefined;
  signal.throwIfAborted();
  const all = listeners.get(signal) ?? new Set();
  if (!listeners.has(signal)) {
    listeners.set(signal, all);
    signal.addEventListener("abort", () => {
      for (const each of all) each();
    });
  }
  all.add(listener);
  return () => all.delete(listener);
}

/** Waits for a promise, but not past an abort. */
export async function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  let forget: (() => void) | undefined;
  try {
    await Promise.race([promise, new Promise<void>((resolve) => (forget = onAbort(signal, resolve)))]);
    signal?.throwIfAborted();
    return await promise;
  } finally {
    forget?.();
  }
}

export async function sleep(ms: number, signal: AbortSignal | undefined): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  try {
    await unlessAborted(new Promise((resolve) => (timer = setTimeout(resolve, ms))), signal);
  } finally {
    clearTimeout(timer);
  }
}
