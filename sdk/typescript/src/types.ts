/** The API's own types, under the names that the package exports. Times are RFC 3339 text. */

import type { components } from "./openapi.js";

type Schemas = components["schemas"];

export type Actor = Schemas["Actor"];
export type Alarm = Schemas["Alarm"];
export type Amounts = Schemas["Amounts"];
export type AuditEntry = Schemas["AuditEntry"];
export type CodeError = Schemas["CodeError"];
export type Entry = Schemas["Entry"];
export type FileChange = Schemas["FileChange"];
export type History = Schemas["History"];
export type HistoryItem = Schemas["HistoryItem"];
export type Sample = Schemas["Sample"];
export type Kept = Schemas["Kept"];
export type Link = Schemas["Link"];
export type LinkInfo = Schemas["LinkInfo"];
export type ProcessInfo = Schemas["ProcessInfo"];
export type ResultData = Schemas["Result"];
export type Snapshot = Schemas["Snapshot"];
export type Status = Schemas["Status"];
export type Token = Schemas["Token"];
export type Usage = Schemas["Usage"];
export type UsageRow = Schemas["UsageRow"];

/** The data of each type of event that a session takes, without the prefix `dev.lullwake.`. */
export type Requests = { [Type in keyof Schemas["Requests"]]-?: NonNullable<Schemas["Requests"][Type]> };
/** The data of each of Lullwake's types of event that a session emits. */
export type Answers = Required<Schemas["Answers"]>;

/** Text such as "90s" or "14d", or a number of seconds (not milliseconds). */
export type Duration = NonNullable<Schemas["Duration"]>;

/** One of a session's CloudEvents. {@link isEvent} gives its data a type. */
export type SessionEvent = Schemas["Event"] & {
  /** Give this as `after` to go on behind the event. */
  cursor: string;
};

/** Says whether an event is of one of Lullwake's types. */
export function isEvent<Type extends keyof Answers>(
  event: SessionEvent,
  type: Type,
): event is SessionEvent & { type: Type; data: Answers[Type] } {
  return event.type === type;
}

export type AuditPage = Schemas["AuditPage"];
export type SessionPage = Schemas["Page"];
export type SnapshotPage = Schemas["SnapshotPage"];
export type Problem = Schemas["Problem"];
export type Receipt = Schemas["Receipt"];
