// Reduces an event to the bounded, harmless text that is shown of it.

import { groupOf } from "./session.js";
import { clip, counted, elapsed, joined, size, visible } from "./text.js";

/** @import { CloudEvent } from "./api.js" */

/**
 * @typedef {"state" | "result" | "agent"} Kind
 *
 * @typedef {object} Entry
 * @property {Kind} kind
 * @property {string} key What a repeat of the event has too.
 * @property {number} sequence
 * @property {number} time
 * @property {string} work The source and id of the event that it answers.
 * @property {string} title A state, an outcome or an agent's type.
 * @property {string} tone
 * @property {string} summary
 * @property {string} body The event as JSON.
 */

const maxSummary = 400;
const maxBody = 8000;

/**
 * @param {number} sequence
 * @param {CloudEvent} event
 * @returns {Entry}
 */
export function entryOf(sequence, event) {
  const work = event.causationid ? visible(`${event.causationid} from ${event.causationsource}`) : "";
  const common = { key: `${event.type} ${event.id}`, sequence, time: Date.parse(event.time ?? ""), work };
  const { kind, title, tone, summary } = describe(event);
  return {
    ...common, kind, tone,
    // An agent chooses its own ids, and must not hide one event behind another.
    key: kind === "agent" ? `agent ${sequence}` : common.key,
    title: visible(title),
    summary: visible(clip(summary, maxSummary)),
    body: visible(clip(JSON.stringify(event, null, 2), maxBody)),
  };
}

/**
 * @param {CloudEvent} event
 * @returns {Pick<Entry, "kind" | "title" | "tone" | "summary">}
 */
function describe({ type, data }) {
  if (type === "dev.lullwake.state") {
    const summary = joined(data.reason && `reason: ${data.reason}`, data.message);
    return { kind: "state", title: data.state, tone: groupOf(data.state).id, summary };
  }
  if (type === "dev.lullwake.result") {
    const took = data.durationMs !== undefined && elapsed(data.durationMs);
    return {
      kind: "result", title: data.outcome,
      tone: data.outcome === "ok" ? "running" : data.outcome === "cancelled" ? "closed" : "failed",
      summary: joined(data.reason, data.message, data.exitCode !== undefined && `exit ${data.exitCode}`, took,
        data.processes && `${data.processes.length} running`,
        data.capped ? "output capped" : data.truncated && "truncated", gist(data.reply), data.snapshot && snapshotText(data),
        data.results?.length > 0 && `${data.results.length} displayed`, data.newContext && "new context"),
    };
  }
  return { kind: "agent", title: type, tone: "", summary: gist(data) };
}

/** @param {{snapshot: string, files?: number, size: number, added: number}} result A rollback's has only the id. */
function snapshotText({ snapshot, files, size: bytes, added }) {
  if (files === undefined) return `rolled back to ${snapshot}`;
  return joined(`took ${snapshot}`, counted(files, "file"), size(bytes), `${size(added)} added`);
}

/** @param {unknown} data */
export function gist(data) {
  if (data === undefined || data === null) return "";
  if (typeof data !== "object" || Array.isArray(data)) return plain(data);
  return Object.entries(data).slice(0, 20).map(([name, value]) => `${name}: ${plain(value)}`).join(" · ");
}

/** @param {unknown} value */
const plain = (value) => (typeof value === "string" ? value : JSON.stringify(value));
