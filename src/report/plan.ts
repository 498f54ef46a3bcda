import type { Outcome, StepReport } from "../core/events.js";
import { diffText, grouped, indent, oneLine, type Paint } from "./text.js";

function stepsText(steps: StepReport[], paint: Paint, verbose: boolean): string {
  const pending = steps
    .filter(({ status }) => status === "pending")
    .flatMap(({ id, summary, diff }) => [
      `${paint("yellow", "~")} ${oneLine(summary ? `${id}: ${summary}` : id)}`,
      ...(diff ? [indent(diffText(diff, paint), "    ")] : []),
    ]);
  const depends = steps.filter(({ status }) => status === "depends").map(({ id }) => oneLine(id));
  const named = verbose || depends.length <= 8 ? depends : [...depends.slice(0, 6), `and ${depends.length - 6} more`];
  const later = named.length ? [paint("dim", `? depends on earlier changes: ${named.join(", ")}`)] : [];
  return [...pending, ...later].join("\n");
}

/** What a plan or a dry run would do. Hosts with the same changes share a section. */
export function planText({ hosts, failure }: Outcome, paint: Paint, verbose = false): string {
  // A blocked or failed run also leaves steps pending, and their diffs would bury its problem.
  if (failure && failure !== "findings" && failure !== "unreachable" && !verbose) return "";
  const sections = Object.entries(hosts)
    .map(([name, { steps }]) => ({ name, text: stepsText(steps, paint, verbose) }))
    .filter(({ text }) => text);
  return grouped(sections, ({ text }) => text)
    .map((group) => {
      const heading = paint("bold", oneLine(group.map(({ name }) => name).join(", ")));
      return `${heading}\n${indent(group[0].text, "  ")}\n`;
    })
    .join("\n");
}
