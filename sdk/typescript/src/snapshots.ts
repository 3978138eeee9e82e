import { ignoring } from "./codes.js";
import type { CallOptions, SnapshotRef } from "./options.js";
import type { Transport } from "./transport.js";
import type { Snapshot, SnapshotPage } from "./types.js";
import { labelFilter, reference, segment } from "./wire.js";

/** A tenant's snapshots. No call here wakes a session. */
export class Snapshots {
  readonly #transport: Transport;

  /** @internal */
  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** Yields the snapshots of a session or of all, that have all of these labels. */
  async *list({
    labels,
    signal,
    ...filter
  }: CallOptions & { session?: string; labels?: Readonly<Record<string, string>> } = {}): AsyncGenerator<
    Snapshot,
    void
  > {
    const pages = this.#transport.pages<SnapshotPage>(
      "/v1/snapshots",
      { ...filter, label: labelFilter(labels) },
      signal,
    );
    for await (const page of pages) yield* page.snapshots;
  }

  /** Describes a snapshot. */
  async get(snapshot: SnapshotRef, { signal }: CallOptions = {}): Promise<Snapshot> {
    return await this.#transport.call({ method: "GET", path: pathOf(snapshot) }, signal);
  }

  /** Deletes a snapshot, which harms no other and no fork. */
  async delete(snapshot: SnapshotRef, { signal }: CallOptions = {}): Promise<void> {
    // A later try may find it gone, or its name taken by another.
    const found = await this.get(snapshot, { signal });
    await this.#transport.call({ method: "DELETE", path: pathOf(found) }, signal).catch(ignoring("not_found"));
  }
}

function pathOf(snapshot: SnapshotRef): string {
  return `/v1/snapshots/${segment(reference(snapshot))}`;
}
