// The types come from the package in .ci/web, of which the files here are a copy.

import type { ITerminalInitOnlyOptions, ITerminalOptions } from "@xterm/xterm";

export { type IBufferCell, type IBufferLine, type IMarker, Terminal } from "@xterm/xterm";
export type Options = ITerminalOptions & ITerminalInitOnlyOptions;
