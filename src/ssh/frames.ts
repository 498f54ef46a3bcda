import type { Result } from "../core/shell.js";

export interface Frame {
  id: number;
  kind: string;
  body: Buffer;
}

/** Cuts the driver's output into frames. Other lines, such as those of a login's background task, are dropped. */
export function frameReader(mark: string, onFrame: (frame: Frame) => void): (chunk: Buffer) => void {
  const header = new RegExp(`^${mark} (\\d+) (\\S+) (\\d+)$`);
  let chunks: Buffer[] = [];
  let size = 0;
  let open: { id: number; kind: string; length: number } | undefined;
  return (chunk) => {
    chunks.push(chunk);
    size += chunk.length;
    if (open && size < open.length) return;
    let rest = Buffer.concat(chunks);
    for (;;) {
      if (open) {
        if (rest.length < open.length) break;
        onFrame({ id: open.id, kind: open.kind, body: rest.subarray(0, open.length) });
        rest = rest.subarray(open.length);
        open = undefined;
      }
      const end = rest.indexOf("\n");
      if (end < 0) break;
      const [, id, kind, length] = header.exec(rest.toString("latin1", 0, end)) ?? [];
      if (kind) open = { id: Number(id), kind, length: Number(length) };
      rest = rest.subarray(end + 1);
    }
    chunks = [rest];
    size = rest.length;
  };
}

function sections(mark: string, encoded: Buffer): { text: string; code: number }[] {
  const parts = Buffer.from(encoded.toString(), "base64")
    .toString()
    .split(new RegExp(`${mark} (\\d+)\n`));
  return Array.from({ length: (parts.length - 1) / 2 }, (_, i) => ({
    text: parts[2 * i] ?? "",
    code: Number(parts[2 * i + 1]),
  }));
}

/** Splits the two streams of a request into one result for each script that ran. */
export function splitResults(mark: string, stdout: Buffer, stderr: Buffer): Result[] {
  const errors = sections(mark, stderr);
  return sections(mark, stdout).map(({ text, code }, i) => ({ code, stdout: text, stderr: errors[i]?.text ?? "" }));
}
