import { tool, type ToolSet } from "ai";
import { type CommandResult, type Session, WorkTimeoutError } from "lullwake";
import { z } from "zod";

/** The most that one call adds to the model's context. */
const MAX_TEXT = 16_000;

const path = z.string().describe("Relative to the project");

/** Returns a coding agent's tools for a session. The AI SDK tells the model of any error that one throws. */
export function codingTools(box: Session): ToolSet {
  return {
    bash: tool({
      description: "Run a command in the project's folder, in a new shell.",
      inputSchema: z.object({ command: z.string(), seconds: z.int().min(1).max(1800).default(120) }),
      async execute({ command, seconds }, { abortSignal: signal }) {
        try {
          const result = await box.run(command, { preferBash: true, timeout: seconds, signal });
          return `${printed(result)}[Exit code ${String(result.exitCode)}]`;
        } catch (error) {
          if (!(error instanceof WorkTimeoutError && error.result)) throw error;
          return `${printed(error.result)}[Stopped after ${seconds} s]`;
        }
      },
    }),
    read: tool({
      description: "Read a text file.",
      inputSchema: z.object({ path }),
      async execute({ path }, { abortSignal: signal }) {
        const decoder = new TextDecoder();
        let text = "";
        for await (const chunk of box.files.readStream(path, { signal })) {
          text += decoder.decode(chunk, { stream: true });
          if (text.length > MAX_TEXT)
            return `${text.slice(0, MAX_TEXT).toWellFormed()}\n[The rest is cut. Use sed or grep.]`;
        }
        return text + decoder.decode();
      },
    }),
    write: tool({
      description: "Make or replace a file.",
      inputSchema: z.object({ path, text: z.string() }),
      async execute({ path, text }, { abortSignal: signal }) {
        await box.files.write(path, text, { signal });
        return "Written.";
      },
    }),
    edit: tool({
      description: "Replace text that occurs exactly once in a file.",
      inputSchema: z.object({ path, old: z.string(), replacement: z.string() }),
      async execute({ path, old, replacement }, { abortSignal: signal }) {
        await box.files.edit(path, old, replacement, { signal });
        return "Edited.";
      },
    }),
    checkpoint: tool({
      description: "Keep all files as they are now under a new name, before you try something that may go wrong.",
      inputSchema: z.object({ name: z.string() }),
      async execute({ name }, { abortSignal: signal }) {
        await box.snapshot({ name, ttl: "1d", signal });
        return "Kept.";
      },
    }),
    rollback: tool({
      description: "Put all files back as they were at a checkpoint.",
      inputSchema: z.object({ name: z.string() }),
      async execute({ name }, { abortSignal: signal }) {
        // This form keeps the model to its own session's snapshots.
        await box.rollback(`${box.name}/${name}`, { signal });
        return "Rolled back.";
      },
    }),
  };
}

function printed({ stdout, stderr, truncated, data }: CommandResult): string {
  // Of output that has passed the profile's cap, only the server's own result has the end.
  const text = truncated ? (data.stdout ?? "") + (data.stderr ?? "") : stdout + stderr;
  return truncated || text.length > MAX_TEXT ? `[The start is cut.]\n${text.slice(-MAX_TEXT).toWellFormed()}` : text;
}
