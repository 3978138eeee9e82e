// The gateway makes states.js from the table in pkg/events, which says what each trait means.

export const states: Map<string, { hasPod: boolean; takesWork: boolean; starts: boolean; ends: boolean }>;
