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

function render(word: Word): string {
  if (typeof word === "string") return quote(word);
  if (typeof word === "number") return String(word);
  return "kind" in word ? word.text : word.map(render).join(" ");
}

/**
 * Builds a script: strings are quoted, arrays become separate words and scripts nest unchanged.
 * Backslashes reach the shell as typed; write `\${name}` for a shell expansion in braces.
 */
export function sh(parts: TemplateStringsArray, ...words: Word[]): Script {
  const literal = parts.raw.map((part) => part.replace(/\\(\$\{|`)/g, "$1"));
  return {
    kind: "script",
    text: words.reduce<string>((text, word, i) => text + render(word) + literal[i + 1], literal[0] ?? ""),
  };
}

/** Puts scripts one after another. `false` and `undefined` are left out, for conditional lines. */
export function lines(...scripts: (Script | false | undefined | readonly Script[])[]): Script {
  const present = scripts.flat().filter((script) => script !== false && script !== undefined);
  return { kind: "script", text: present.map((script) => script.text).join("\n") || ":" };
}
