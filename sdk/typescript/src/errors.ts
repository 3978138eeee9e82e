/** What the client throws. The class goes by the code, whether the gateway or a result gave that. */

import type { CommandResult } from "./results.js";

export interface ErrorDetails {
  code: string;
  status?: number | undefined;
  id?: string | undefined;
  result?: CommandResult | undefined;
  cause?: unknown;
}

/** Any failure of a call. */
export class LullwakeError extends Error {
  override name = "LullwakeError";
  /** The cause, for programs. */
  declare readonly code: string;
  /** The HTTP status, if the gateway refused the call. */
  declare readonly status?: number;
  /** The work's id. The same call with this id goes on with it, and runs nothing twice. */
  declare readonly id?: string;
  /** The work's result, with the output so far, if it has ended. */
  declare readonly result?: CommandResult;

  constructor(message: string, { cause, ...details }: ErrorDetails) {
    super(message, cause === undefined ? {} : { cause });
    Object.assign(this, details);
  }
}

/** The client does not know how to reach Lullwake. */
export class ConfigError extends LullwakeError {
  override name = "ConfigError";
}

/** Lullwake did not answer in time, or the sandbox did not start. The work may be stored. */
export class UnavailableError extends LullwakeError {
  override name = "UnavailableError";
}

/** The token is no good, or does not reach this. */
export class AuthError extends LullwakeError {
  override name = "AuthError";
}

/** The profile or the file system forbids it. */
export class DeniedError extends LullwakeError {
  override name = "DeniedError";
}

/** The request is malformed. The message says what to fix. */
export class InvalidError extends LullwakeError {
  override name = "InvalidError";
}

/** There is no such session, file, snapshot or work. */
export class NotFoundError extends LullwakeError {
  override name = "NotFoundError";
}

/** The request contradicts what is there, or its id names other work. */
export class ConflictError extends LullwakeError {
  override name = "ConflictError";
}

/** The session is closed. Opening it starts it afresh. */
export class SessionClosedError extends LullwakeError {
  override name = "SessionClosedError";
}

/** Something is too large, or a quota or the disk is full. */
export class LimitError extends LullwakeError {
  override name = "LimitError";
}

/** The work was stopped at its timeout. */
export class WorkTimeoutError extends LullwakeError {
  override name = "WorkTimeoutError";
}

/** The work was stopped by a cancel, a suspend, a rollback or a close. */
export class WorkCancelledError extends LullwakeError {
  override name = "WorkCancelledError";
}

/** The sandbox died. The work may have done all, part or none of its job. */
export class WorkLostError extends LullwakeError {
  override name = "WorkLostError";
}

/** A command or code ran and failed, and the call had `check`. */
export class CommandError extends LullwakeError {
  override name = "CommandError";
}

/** A folder from the sandbox holds something that could reach outside its copy. */
export class UnsafeArchiveError extends LullwakeError {
  override name = "UnsafeArchiveError";
}
