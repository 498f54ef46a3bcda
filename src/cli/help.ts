// `--help` and `--version`, bundled without the commands' code.
import { tryParse } from "./parse.js";
import { guardStreams } from "./streams.js";

/** False where the line is wrong: nothing was printed then. */
export function answered(argv: string[]): boolean {
  guardStreams();
  return tryParse(argv) === undefined;
}
