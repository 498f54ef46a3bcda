#!/usr/bin/env node
// The `kubebed` command. It runs one of the two bundles that scripts/build.ts puts beside it.
// It is built as CommonJS, which Node starts sooner.
import { ownWords } from "./command.js";
import { runCompiled } from "./compiled.js";

/** From the build. V8 does not notice bytecode that was made from another text of the same length. */
declare const built: { digest: string; commands: string[] };

const argv = process.argv.slice(2);
const own = ownWords(argv);
const mayBeAnswered = own.some((word) => ["-h", "--help", "-V", "--version"].includes(word));
if (!(mayBeAnswered && (require("./help.cjs") as typeof import("./help.js")).answered(argv))) {
  const program = require.resolve("./program.cjs");
  const command = own.find((word) => built.commands.includes(word));
  runCompiled<{ cli(): void }>(program, `${program}.${built.digest}.${command}.cache`).cli();
}
