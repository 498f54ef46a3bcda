// Runs steps through the real engine and a real bash, in a scratch folder.
import { execFile, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { applyPlan } from "../../src/engine/apply.js";
import { makePlan } from "../../src/engine/plan.js";
import { Reader } from "../../src/engine/reader.js";

const unshare = ["unshare", ...(process.getuid() === 0 ? [] : ["--map-root-user"]), "--mount"];

export const noNamespaces = !process.env.CI && spawnSync(unshare[0], [...unshare.slice(1), "true"]).status !== 0;

/** With `ownVarLib`, scripts see a folder of the scratch one as /var/lib, where steps keep their records. */
export function machine({ ownVarLib = false } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "kubebed-steps-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const varLib = join(folder, "var-lib");
  if (ownVarLib) mkdirSync(varLib);
  const prefix = ownVarLib ? [...unshare, "sh", "-ec", 'mount --bind "$0" /var/lib; exec "$@"', varLib] : [];
  const run = (text) =>
    new Promise((resolve) => {
      const [program, ...words] = [...prefix, "bash", "--norc", "-c", `umask 022; ${text}`];
      const options = { cwd: folder, env: { PATH: process.env.PATH, LC_ALL: "C" } };
      execFile(program, words, options, (error, stdout, stderr) =>
        resolve({ code: error ? (error.code ?? 1) : 0, stdout, stderr }),
      ).stdin.end();
    });
  const shell = {
    request: (scripts) => Promise.all(scripts.map(({ text }) => run(text))),
    job: ({ text }) => run(`exec 2>&1; set -euo pipefail\n${text}`),
  };
  const context = { reader: new Reader(new Map([["here", shell]])), emit() {} };
  return {
    folder,
    path: (name) => join(folder, name),
    /** The step's report, with the run's first problem. */
    async apply(step) {
      const outcome = await applyPlan(await makePlan(new Map([["here", [step]]]), context), context);
      return { ...outcome.hosts.here.steps[0], problem: outcome.problems[0] };
    },
  };
}
