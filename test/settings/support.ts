import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { KubebedError } from "../../src/core/problem.js";
import { inventoryFromText, loadInventory } from "../../src/inventory/load.js";
import { clusterSpec } from "../../src/settings/cluster.js";

export const twoHosts = "[controlplane]\ncp1\n[workers]\nw1\n";

/** The first of `vars` is on line 6. */
export function ini(vars = "", { hosts = twoHosts, extraVars = [] } = {}) {
  return inventoryFromText(`${hosts}[all:vars]\n${vars}\n`, "hosts.ini", { extraVars });
}

export async function understood(vars = "", options = {}) {
  return clusterSpec(await ini(vars, options));
}

export async function specOf(vars = "", options = {}) {
  return (await understood(vars, options)).spec;
}

export async function problemsOf(promise) {
  const error = await promise.then(
    () => new Error("It was accepted."),
    (thrown) => thrown,
  );
  if (!(error instanceof KubebedError) || error.kind !== "input") throw error;
  return error.problems;
}

export const said = ({ what, cause, next }) => `${what} ${cause} ${next}`;

export function folder(files = {}) {
  const directory = mkdtempSync(join(tmpdir(), "kubebed-settings-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), text);
  }
  return directory;
}

/** An inventory whose `group_vars/all.yml` is `yaml`. */
export function withYaml(yaml, files = {}) {
  const cwd = folder({ "hosts.ini": twoHosts, "group_vars/all.yml": yaml, ...files });
  return loadInventory({ sources: ["hosts.ini"], cwd });
}
