import { sh } from "../core/script.js";
import type { CgroupDriver } from "../core/spec.js";
import type { Probe } from "../core/step.js";
import { containerdSocket, criStatusScript, readCriStatus } from "./containerd/status.js";
import { criTools } from "./live/cri.js";
import {
  configuredKubeletDriver,
  type Evidence,
  kubeletTools,
  type RunningKubelet,
  readRunningKubelet,
  runningKubeletScript,
} from "./live/kubelet.js";
import { podCgroupsScript, podsDriver, readPodCgroups } from "./live/pods.js";
import { readRecords, recordTools } from "./live/records.js";

/** The drivers in force in the running processes; null where nothing runs. */
export interface LiveDrivers {
  kubelet: CgroupDriver | null;
  /** containerd's default handler; null also when CRI does not answer. */
  runtime: CgroupDriver | null;
  /** Where pods are under both drivers, the one that differs from the runtime's. */
  pods: CgroupDriver | null;
  /** What decided the kubelet's driver, such as `/var/lib/kubelet/config.yaml:12`. */
  kubeletSource: string;
}

/** The running kubelet's driver: what it logged at its start, and its settings when that is gone. */
export function kubeletInForce(kubelet: RunningKubelet): Evidence {
  const configured = configuredKubeletDriver(kubelet);
  const { logged } = kubelet;
  if (logged === undefined) return configured;
  if (kubelet.followsRuntime) return { driver: logged.driver, source: "the runtime's answer at the kubelet's start" };
  return logged.driver === configured.driver && logged.misspelt === configured.misspelt ? configured : logged;
}

export const liveDrivers: Probe<LiveDrivers> = {
  script: sh`${recordTools}; ${criTools}; ${kubeletTools}; scan; ${runningKubeletScript}; ${podCgroupsScript}
socket=${containerdSocket}; ${criStatusScript}`,
  parse({ stdout }) {
    const records = readRecords(stdout);
    const running = readRunningKubelet(records);
    const kubelet = running && kubeletInForce(running);
    const runtime = readCriStatus(records)?.driver ?? null;
    return {
      kubelet: kubelet?.driver ?? null,
      runtime,
      pods: podsDriver(readPodCgroups(records), runtime),
      kubeletSource: kubelet?.source ?? "no kubelet is running",
    };
  },
};
