import { Composer, type CST, type ErrorCode, Lexer, LineCounter, type ParsedNode, Parser } from "yaml";
import type { Origin } from "../core/inventory.js";
import { syntaxError } from "./errors.js";
import { checkLimit } from "./limits.js";

// The parser's own messages can quote the file.
const explanations: Partial<Record<ErrorCode, [cause: string, next: string]>> = {
  TAB_AS_INDENT: ["the line is indented with a tab, which YAML forbids.", "Indent it with spaces."],
  BAD_INDENT: ["the indentation is uneven, or a bracket is never closed.", "Line it up with the entries beside it."],
  BAD_DQ_ESCAPE: ["a backslash in double quotes starts no known escape.", "Use single quotes."],
  BAD_SCALAR_START: ["a value starts with a character that YAML reserves.", "Put the value in quotes."],
  MISSING_CHAR: ["a closing quote, a bracket, a comma or a colon is missing.", "Add it."],
  BLOCK_AS_IMPLICIT_KEY: [
    "a value holds a colon and a space, or the next line is indented too far.",
    "Put the value in quotes, or correct the indentation.",
  ],
  MULTILINE_IMPLICIT_KEY: ["a key lacks its colon and the space after it.", "Write it as name: value."],
};

export function unquotedJinja(origin: Origin): Error {
  const cause = "a value starts with {{ and has no quotes, so YAML takes it for a map.";
  return syntaxError(origin, cause, 'Quote the whole value, as in name: "{{ other }}".');
}

export interface Syntax {
  root: ParsedNode | null;
  /** Where the text ends, if it lacks a final newline. */
  openEnd?: number;
  originAt(offset: number): Origin;
}

/** Parses one document, leaving every scalar as text. */
export function parseYaml(typed: string, file: string): Syntax {
  // The parser needs about a kilobyte for each entry, so they are counted first.
  const separator = /,\n?|\n/g;
  for (let count = 1; separator.test(typed); count++) checkLimit("yamlEntries", count, { file });
  // Text copied from a web page has no-break spaces, which YAML would take for part of a name.
  const text = typed.replace(/^[ \u00a0-]*(?:[^\s"']+:[ \u00a0]+)?/gm, (start) => start.replaceAll("\u00a0", " "));
  const lines = new LineCounter();
  lines.addNewLine(0);
  const originAt = (offset: number) => ({ file, line: lines.linePos(offset).line });

  // Fed token by token, so that runaway nesting is refused before it is built.
  const parser = new Parser(lines.addNewLine);
  const tokens: CST.Token[] = [];
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) tokens.push(token);
    // Beside the open lists and maps, the stack holds the document and a scalar.
    checkLimit("nesting", parser.stack.length - 2, { file, line: lines.lineStarts.length });
  }
  tokens.push(...parser.end());

  const composer = new Composer({ schema: "failsafe", uniqueKeys: false, strict: false, resolveKnownTags: false });
  const [document, second] = composer.compose(tokens, true, text.length);
  const error = document?.errors[0];
  if (error) {
    const origin = originAt(Math.min(error.pos[0], text.trimEnd().length));
    const line = text.split("\n", origin.line).at(-1) ?? "";
    if (/^[^"'#]*[:-]\s+\{\{/.test(line)) throw unquotedJinja(origin);
    if (line.startsWith("```")) throw syntaxError(origin, "the line is a Markdown code fence.", "Remove it.");
    const code = /^ *\t/.test(line) && !/^\s*[{[]/.test(text) ? "TAB_AS_INDENT" : error.code;
    const [cause, next] = explanations[code] ?? ["it is not valid YAML or JSON.", "Check its quotes and indentation."];
    throw syntaxError(origin, cause, next);
  }
  if (second) throw syntaxError(originAt(second.range[0]), "a second YAML document starts here.", "Remove the ---.");
  return { root: document?.contents ?? null, originAt, openEnd: text.endsWith("\n") ? undefined : text.length };
}
