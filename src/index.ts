// The public API. The built-in roles import nothing else, so a user's role can do all that they do.
import type { Outcome } from "./core/events.js";
import { KubebedError } from "./core/problem.js";
import type { Options } from "./run/options.js";
import type { UpOptions } from "./run/up.js";

export * as kube from "./cluster/index.js";
export { blocked, check, fail, light, ok, on, output, outputLines, probe, step, succeeds } from "./core/decide.js";
export type { HostReport, Outcome, RunEvent, StepReport, StepStatus } from "./core/events.js";
export type { Cluster, Facts, Host, Marker, Role } from "./core/host.js";
export { describeOrigin } from "./core/inventory.js";
export { KubebedError, type Problem } from "./core/problem.js";
export { lines, type Script, sh, type Word } from "./core/script.js";
export type { CgroupDriver, Taint } from "./core/spec.js";
export type { Change, Decision, Input, Probe, Ref, Step, Wait, Watch } from "./core/step.js";
export { atLeast, compareVersions, minorOf, versionNumbers } from "./core/version.js";
export { command } from "./steps/command.js";
export { download, installed, uninstall } from "./steps/download.js";
export { editFile, type FileStep, file, files, lineInFile, replaceLines } from "./steps/file.js";
export { applyManifest, manifest, manifestPath } from "./steps/manifest.js";
export type { Placement } from "./steps/options.js";
export { packages } from "./steps/packages.js";
export { restartUnit, service, stampFiles, stampPath, unitState } from "./steps/service.js";
export { sysctl } from "./steps/sysctl.js";
export { user } from "./steps/user.js";
export { differs, type Edit, editChange, fileText, saveOriginal, writeFile } from "./steps/write.js";
export type { Options, UpOptions };

function orThrow(outcome: Outcome): Outcome {
  if (outcome.ok) return outcome;
  throw new KubebedError(
    outcome.failure ?? "failed",
    outcome.problems.filter(({ severity }) => severity !== "warning"),
  );
}

/** `kubebed up`. It prints nothing, and rejects with a KubebedError. `outputs.kubeconfig` is the cluster's kubeconfig. */
export async function up(options: UpOptions = {}): Promise<Outcome> {
  return orThrow(await (await import("./run/up.js")).up(options));
}

/** `kubebed plan`. */
export async function plan(options: Omit<UpOptions, "verify" | "lock"> = {}): Promise<Outcome> {
  return orThrow(await (await import("./run/up.js")).plan(options));
}

/** `kubebed reset`. It asks only through `options.confirm`. */
export async function reset(options: Options & { dryRun?: boolean } = {}): Promise<Outcome> {
  return orThrow(await (await import("./run/reset.js")).reset(options));
}

/** `kubebed destroy`. It asks only through `options.confirm`. */
export async function destroy(options: Options = {}): Promise<Outcome> {
  return orThrow(await (await import("./run/everyday/machines.js")).destroy(options));
}
