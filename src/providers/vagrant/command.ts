import { access, constants } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { interrupted, KubebedError } from "../../core/problem.js";
import { vagrantFailure, vagrantMissing } from "./failure.js";
import { parseRecord, parseRecords, progressLines, type VagrantRecord } from "./output.js";

/** Looks on the PATH, since even `vagrant --version` starts Ruby. */
export async function vagrantInstalled(): Promise<boolean> {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  const found = await Promise.allSettled(folders.map((folder) => access(join(folder, "vagrant"), constants.X_OK)));
  return found.some(({ status }) => status === "fulfilled");
}

export type Vagrant = (args: string[], onLine?: (line: string) => void) => Promise<VagrantRecord[]>;

export function vagrantIn(folder: string, variables: NodeJS.ProcessEnv, signal?: AbortSignal): Vagrant {
  return async (args, onLine) => {
    if (!(await vagrantInstalled())) throw new KubebedError("blocked", vagrantMissing);
    const { $ } = await import("zx");
    if (signal?.aborted) throw interrupted();
    const env = { ...process.env, VAGRANT_CHECKPOINT_DISABLE: "1", VAGRANT_CWD: folder, ...variables };
    const shell = $({ cwd: folder, env, nothrow: true, quiet: true, stdio: ["ignore", "pipe", "pipe"] });
    const running = shell`exec vagrant ${args} --machine-readable`;
    createInterface({ input: running.stdout }).on("line", (line) => {
      const record = parseRecord(line);
      for (const text of record ? progressLines(record) : []) onLine?.(text);
    });
    // Vagrant cleans up after SIGINT only; SIGTERM would leave half a machine.
    const stop = () => running.child?.kill("SIGINT");
    signal?.addEventListener("abort", stop);
    const result = await running;
    signal?.removeEventListener("abort", stop);
    if (signal?.aborted) throw interrupted();
    if (result.exitCode !== 0) throw new KubebedError("failed", vagrantFailure(folder, args, result));
    return parseRecords(result.stdout);
  };
}
