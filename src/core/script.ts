/** Bash text that is safe to run: everything interpolated into it was quoted. Only `sh` makes one. */
export interface Script {
  readonly kind: "script";
  readonly text: string;
}

export type Word = string | number | Script | readonly Word[];

/** Quotes one word for any POSIX shell. */
export function quote(word: string): string {
  if (word.includes("\0")) throw new RangeError("A shell word cannot hold a NUL character.");
  return `'${word.replaceAll("'", `'\\''`)}'`;
}

export const isScript = (value: unknown): value is Script => (value as Script | undefined)?.kind === "script";

/** Names a value for a message about a wrong one. A user's role runs with its types unchecked. */
export function described(value: unknown): string {
  if (typeof value === "string") return `the string "${value}"`;
  if (typeof value === "function") return "a function";
  if (typeof value !== "object" || value === null) return String(value);
  if (value instanceof Promise) return "a promise";
  if (isScript(value)) return "a script";
  return Array.isArray(value) ? "an array" : "an object";
}

function render(word: Word): string {
  if (typeof word === "string") return quote(word);
  if (typeof word === "number") return String(word);
  if (isScript(word)) return word.text;
  if (Array.isArray(word)) return word.map(render).join(" ");
  throw new TypeError(`sh\`…\` takes strings, numbers, scripts and arrays of them, but one is ${described(word)}.`);
}

/** Each template is used once for every host. */
const literals = new WeakMap<TemplateStringsArray, string[]>();

/**
 * Builds a script: strings are quoted, arrays become separate words and scripts nest unchanged.
 * Backslashes reach the shell as typed; write `\${name}` for a shell expansion in braces.
 */
export function sh(parts: TemplateStringsArray, ...words: Word[]): Script {
  if (!parts?.raw) throw new TypeError("sh is a template, so write sh`…` with no parentheses.");
  const literal = literals.get(parts) ?? parts.raw.map((part) => part.replace(/\\(\$\{|`)/g, "$1"));
  literals.set(parts, literal);
  return {
    kind: "script",
    text: words.reduce<string>((text, word, i) => text + render(word) + literal[i + 1], literal[0] ?? ""),
  };
}

/** Puts scripts one after another. `false` and `undefined` are left out, for conditional lines. */
export function lines(...scripts: (Script | false | undefined | readonly Script[])[]): Script {
  const present = scripts.flat().filter((script): script is Script => Boolean(script));
  const odd = present.find((script) => !isScript(script));
  if (odd) throw new TypeError(`lines() takes scripts made with sh\`…\`, but one is ${described(odd)}.`);
  return { kind: "script", text: present.map((script) => script.text).join("\n") || ":" };
}

/** Runs all at once. It ends when all have, and fails if one did. */
export const sideBySide = (scripts: Script[]): Script =>
  lines(
    sh`pids=() failed=0`,
    scripts.map((script) => lines(sh`{ ${script}`, sh`} & pids+=($!)`)),
    sh`for pid in "\${pids[@]}"; do wait "$pid" || failed=$?; done; ((failed == 0))`,
  );
