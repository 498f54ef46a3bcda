import { isIPv6 } from "node:net";
import type { Origin } from "../core/inventory.js";
import { syntaxError } from "./errors.js";
import { checkLimit } from "./limits.js";

const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
const label = /^[\p{L}\p{M}\p{N}_][\p{L}\p{M}\p{N}_-]*(?<![_-])$/u;

/** Splits `host:22` or `[2001:db8::1]:22`. Undefined when the host is neither a name nor an address. */
export function parseAddress(text: string): { host: string; port?: number } | undefined {
  const match = /^\[(.+)\]:(\d+)$/.exec(text) ?? /^((?:[^:[\]]|\[[^\]]*\])*):(\d+)$/.exec(text);
  const host = match?.[1] ?? text;
  const sample = host.replace(/\[([a-z]:[a-z]|[\da-f]+:[\da-f]+)(:\d+)?\]/gi, "0");
  if (!sample.split(".").every((part) => label.test(part)) && !isIPv6(sample)) return undefined;
  return { host, port: match ? Number(match[2]) : undefined };
}

interface Range {
  count: number;
  at(index: number): string;
}

function parseRange(text: string, origin: Origin): Range {
  const refuse = (cause: string) =>
    syntaxError(origin, cause, "Write a range as w[1:3], w[01:10], w[a:c] or w[0:10:2], and IPv6 without brackets.");
  const match = /^(\d*|[a-z]):(\d+|[a-z])(?::(\d+))?$/i.exec(text);
  if (!match) throw refuse("the brackets in a host name do not hold a range.");
  const [first, last, step] = [match[1] || "0", match[2] ?? "", Number(match[3] ?? 1)];
  const alphabetic = letters.includes(first);
  if (alphabetic !== letters.includes(last)) throw refuse("a range mixes a letter and a number.");
  if (step === 0) throw refuse("a range has a step of 0.");
  const width = /^0./.test(first) ? first.length : 0;
  if (width && width !== last.length) throw refuse("a range that starts with a zero needs an end of the same width.");
  const position = (bound: string) => (alphabetic ? letters.indexOf(bound) : Number(bound));
  const [start, end] = [position(first), position(last)];
  if (alphabetic && start > end) throw refuse("a range of letters runs backwards.");
  if (!Number.isSafeInteger(start)) throw refuse("a range starts at too large a number.");
  return {
    count: Math.max(0, Math.floor((end - start) / step) + 1),
    at: (i) => (alphabetic ? letters.charAt(start + i * step) : String(start + i * step).padStart(width, "0")),
  };
}

/** The hosts that an entry such as `w[01:03].example:2222` stands for. They are counted before they are made. */
export function expandHosts(entry: string, origin: Origin): { names: string[]; port?: number } {
  checkLimit("nameLength", entry.length, origin);
  if (!/[:[]/.test(entry)) return { names: [entry] };
  const { host, port } = parseAddress(entry) ?? { host: entry };
  const pieces = host.split(/\[([^\]]*)\]/);
  const literals = pieces.filter((_, i) => i % 2 === 0);
  if (literals.some((literal) => literal.includes("["))) {
    throw syntaxError(origin, "a [ is never closed.", "Close it, as in [workers] or w[1:3].");
  }
  const ranges = pieces.filter((_, i) => i % 2 === 1).map((text) => parseRange(text, origin));
  if (ranges.some(({ count }) => count === 0)) return { names: [] };
  checkLimit(
    "hosts",
    ranges.reduce((product, { count }) => product * count, 1),
    origin,
  );
  let names = literals.slice(0, 1);
  ranges.forEach(({ count, at }, i) => {
    const endings = Array.from({ length: count }, (_, index) => at(index) + literals[i + 1]);
    names = names.flatMap((name) => endings.map((ending) => name + ending));
  });
  return { names, port };
}
