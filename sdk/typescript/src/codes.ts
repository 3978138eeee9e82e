/** Which error stands for which of the server's codes. */

import * as errors from "./errors.js";

const codesOf: [typeof errors.LullwakeError, string][] = [
  [errors.UnavailableError, "unavailable start_failed snapshot_store"],
  [errors.AuthError, "unauthorized forbidden insufficient_scope too_many_failures"],
  [errors.DeniedError, "denied permission_denied"],
  [
    errors.InvalidError,
    "bad_request invalid_event invalid_path invalid_archive unknown_profile unknown_tenant unsupported",
  ],
  [errors.NotFoundError, "not_found no_session no_route"],
  [errors.ConflictError, "conflict id_reused already_exists is_directory not_directory not_empty not_regular changed"],
  [errors.ConflictError, "no_match many_matches already_finished input_closed paused"],
  [errors.SessionClosedError, "session_closed"],
  [errors.LimitError, "too_large quota disk_full input_full busy no_room"],
  [errors.WorkTimeoutError, "timeout"],
  [errors.WorkCancelledError, "cancelled"],
  [errors.WorkLostError, "lost"],
];
const classes = new Map(codesOf.flatMap(([type, codes]) => codes.split(" ").map((code) => [code, type] as const)));

/** Returns the class of the first code that has one. */
export function classFor(...codes: string[]): typeof errors.LullwakeError {
  return codes.map((code) => classes.get(code)).find(Boolean) ?? errors.LullwakeError;
}

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof errors.LullwakeError && codes.includes(error.code);
}

/** Returns a handler for a promise's `catch` that lets errors with these codes pass in silence. */
export function ignoring(...codes: string[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, ...codes)) throw error;
    return undefined;
  };
}

export const ADVICE = "Start it with 'lullwake dev', or set LULLWAKE_URL and LULLWAKE_TOKEN.";

/** The error for settings that lead to no gateway. */
export function unusable(message: string, cause?: unknown): errors.ConfigError {
  return new errors.ConfigError(message, { code: "no_connection", cause });
}
