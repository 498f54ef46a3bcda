import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { afterAll } from "vitest";

const loader = pathToFileURL(createRequire(import.meta.url).resolve("tsx")).href;
const entry = (path) => ["--import", loader, fileURLToPath(new URL(path, import.meta.url))];

export const realCli = entry("../../src/cli/main.ts");
export const scriptedCli = entry("scripted.ts");

/** Gives a maker of empty folders, which are removed after the file's tests. */
export function scratchFolders() {
  const root = mkdtempSync(join(tmpdir(), "kubebed-cli-"));
  afterAll(() => rmSync(root, { recursive: true, force: true }));
  return () => mkdtempSync(join(root, "case-"));
}

export function start(cli, args, { env = {}, cwd = undefined, input = "" } = {}) {
  const child = spawn(process.execPath, [...cli, ...args], { cwd, env: { ...process.env, ...env } });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
  child.stdin.on("error", () => {}).end(input);
  return { child, output, ended: once(child, "close").then(([code]) => ({ code, ...output })) };
}

/** For `skipIf`. In CI a missing program fails its test instead. */
export function lacks(program) {
  return !process.env.CI && spawnSync("sh", ["-c", `command -v ${program}`]).status !== 0;
}
