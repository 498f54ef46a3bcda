import { stripVTControlCharacters, styleText } from "node:util";

export type Paint = (style: "bold" | "dim" | "red" | "green" | "yellow" | "cyan", text: string) => string;

export const unpainted: Paint = (_style, text) => text;

export function painter(stream: { isTTY?: boolean }): Paint {
  if (!stream.isTTY || process.env.NO_COLOR || process.env.TERM === "dumb") return unpainted;
  return (style, text) => styleText(style, text, { validateStream: false });
}

/** Text from a host must not move the cursor or retitle the window. Tabs and newlines stay. */
export function printable(text: string): string {
  return stripVTControlCharacters(text).replace(/[^\P{Cc}\t\n]/gu, "");
}

export function oneLine(text: string): string {
  return printable(text).replace(/\s+/g, " ").trim();
}

export function indent(text: string, margin: string): string {
  return text.replace(/\n+$/, "").replace(/^/gm, () => margin);
}

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

export function diffText(diff: string, paint: Paint): string {
  const styles = { "+": "green", "-": "red", "@": "cyan" } as const;
  return printable(diff).replace(/^[-+@].*/gm, (line) => paint(styles[line[0] as keyof typeof styles], line));
}

/** Aligned columns; the first row is the heading. */
export function table(rows: string[][]): string {
  const cells = rows.map((row) => row.map(oneLine));
  const widths = (cells[0] ?? []).map((_, column) => Math.max(...cells.map((row) => row[column]?.length ?? 0)));
  const line = (row: string[]) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join("  ");
  return cells.map((row) => line(row).trimEnd()).join("\n");
}

/** Puts items with the same key together, in the order of first appearance. */
export function grouped<T>(items: T[], key: (item: T) => string): [T, ...T[]][] {
  const groups = new Map<string, [T, ...T[]]>();
  for (const item of items) {
    const name = key(item);
    const group = groups.get(name);
    if (group) group.push(item);
    else groups.set(name, [item]);
  }
  return [...groups.values()];
}
