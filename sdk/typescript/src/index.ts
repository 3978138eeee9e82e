/// <reference lib="esnext.disposable" preserve="true" />

export type { Bytes } from "./bytes.js";
export { type AuditOptions, type ClientOptions, Lullwake, type SessionsOptions, type UsageOptions } from "./client.js";
export * from "./errors.js";
export { Files } from "./files.js";
export type * from "./options.js";
export { Process } from "./process.js";
export { CodeResult, CommandResult, type Listing, type NewSnapshot, type Output } from "./results.js";
export { Session, TemporarySession } from "./session.js";
export { Snapshots } from "./snapshots.js";
export type {
  Actor,
  Alarm,
  Amounts,
  Answers,
  AuditEntry,
  CodeError,
  Duration,
  Entry,
  FileChange,
  History,
  HistoryItem,
  Kept,
  Link,
  LinkInfo,
  ProcessInfo,
  Requests,
  ResultData,
  Sample,
  SessionEvent,
  Snapshot,
  Status,
  Token,
  Usage,
  UsageRow,
} from "./types.js";
export { isEvent } from "./types.js";
export { Watch } from "./watch.js";
