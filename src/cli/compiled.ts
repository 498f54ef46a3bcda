// Node 20 compiles a program anew at each start, which takes a third of a short run. This keeps the bytecode of what a
// command used. It lies beside the bundle, where only those who can change kubebed itself can change it.
import { accessSync, constants, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { Script } from "node:vm";

/** A missing cache, or a folder that cannot be written, only costs time. */
function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

/** Runs a CommonJS bundle, and gives its exports. */
export function runCompiled<Exports>(filename: string, cache: string): Exports {
  const source = `(function (module, exports, require, __filename, __dirname) {${readFileSync(filename, "utf8")}\n})`;
  const script = new Script(source, { filename, cachedData: attempt(() => readFileSync(cache)) });
  const keep = (): void => {
    const draft = `${filename}.${process.pid}.cache`;
    accessSync(filename, constants.W_OK);
    try {
      // V8 does not notice holes that a crash has left in it.
      writeFileSync(draft, script.createCachedData(), { mode: 0o644, flush: true });
      renameSync(draft, cache);
    } finally {
      rmSync(draft, { force: true });
    }
  };
  if (script.cachedDataRejected !== false) process.once("exit", (code) => code === 0 && attempt(keep));
  // A command waits for hosts, and ends before optimised code repays its making. Bytecode is valid only for the flags
  // that it was made with, Node's own too, so this comes after most has been loaded.
  else setTimeout(() => require("node:v8").setFlagsFromString("--no-opt"), 300).unref();
  const module = { exports: {} };
  script.runInThisContext()(module, module.exports, require, filename, dirname(filename));
  return module.exports as Exports;
}
