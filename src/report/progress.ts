import type { RunEvent } from "../core/events.js";
import { plainProgress } from "./plain.js";

export type ProgressEvent = Exclude<RunEvent, { type: "warning" }>;

/** Draws a run as it goes. */
export interface Progress {
  event(event: ProgressEvent): void;
  /** Clears the display while `work` uses the terminal. Calls take turns. */
  aside<T>(work: () => Promise<T>): Promise<T>;
  close(): Promise<void>;
}

export async function openProgress(
  stream: NodeJS.WriteStream,
  { live, verbose }: { live: boolean; verbose?: boolean },
): Promise<Progress> {
  return live ? (await import("./live.js")).liveProgress(stream) : plainProgress(stream, verbose);
}
