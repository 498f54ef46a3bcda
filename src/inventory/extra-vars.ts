import { type Context, readVarsFile, varsOf, yamlItem } from "./context.js";
import { errorAt } from "./errors.js";
import { placeOf } from "./files.js";
import { type Item, scalarItem, type Vars } from "./item.js";
import { unescapePython } from "./python-literal.js";

const origin = { file: "-e" };

function refuse(cause: string): Error {
  return errorAt(
    origin,
    "extra-vars",
    cause,
    `Write -e name=value, -e "name='two words'", -e '{"name": 1}' or -e @FILE.`,
  );
}

/** Splits at spaces outside quotes and Jinja. The quotes stay. */
function splitPairs(text: string): string[] {
  const word = /\s*((?:\{\{.*?\}\}|\{%.*?%\}|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\\\S|[^\s"'])+)/sy;
  const words: string[] = [];
  while (word.lastIndex < text.length) {
    const found = word.exec(text)?.[1];
    if (found === undefined) throw refuse("a quote is never closed.");
    words.push(found);
  }
  return words;
}

/** In this form every value is text. */
function readPairs(text: string): Vars {
  const vars = new Map<string, Item>();
  for (const [i, pair] of splitPairs(text).entries()) {
    const equals = pair.indexOf("=");
    if (equals < 1) throw refuse(`word ${i + 1} is not name=value.`);
    const value = unescapePython(pair.slice(equals + 1)).replace(/^(["'])(.*)\1$/s, "$2");
    vars.set(pair.slice(0, equals), scalarItem(value, value, origin));
  }
  return vars;
}

/** One `-e`: pairs, JSON or YAML, or `@FILE`. */
export async function readExtraVars(argument: string, context: Context): Promise<Vars> {
  const text = argument.trim();
  if (text.startsWith("@")) return readVarsFile(placeOf(text.slice(1), context.cwd), context);
  if (!/^([{[]|---|\w+:\s)/.test(text)) return readPairs(text);
  const vars = varsOf(await yamlItem(text, origin.file, context), "extra variables");
  return new Map(Array.from(vars, ([name, item]) => [name, { ...item, origin }]));
}
