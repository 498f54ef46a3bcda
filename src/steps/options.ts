import type { Step } from "../core/step.js";

/** Where a step stands among the others. Every built-in step takes these. */
export type Placement = Partial<Pick<Step, "id" | "after" | "behind" | "overlap" | "serial" | "beyondLimit">>;

export function placed(
  defaultId: string,
  { id, after, behind, overlap, serial, beyondLimit }: Placement,
): Placement & { id: string } {
  return { id: id ?? defaultId, after, behind, overlap, serial, beyondLimit };
}
