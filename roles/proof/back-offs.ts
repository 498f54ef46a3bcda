// A kubelet that starts forgets its back-offs, so one restart in a run saves the wait for them.

import { unique } from "../../src/core/data.js";
import { change, ok, step } from "../../src/core/decide.js";
import type { Cluster, Host } from "../../src/core/host.js";
import { lines, sh } from "../../src/core/script.js";
import type { Change, Ref, Step } from "../../src/core/step.js";
import { listed, namesOf } from "../../src/core/words.js";
import { lives } from "../../src/diagnose/lives.js";
import { restartUnit } from "../../src/steps/service.js";
import { fileText } from "../../src/steps/write.js";
import type * as kube from "../common/kube.js";

/** Each file holds the id of the last run that restarted the kubelet for that reason. */
const records = { crashed: "/run/kubebed/retried", early: "/run/kubebed/retried-early" };

const restartFor = (record: string, { runId }: Cluster, tries: string): Change =>
  change(
    `restart the kubelet, so that it tries ${tries}`,
    lines(sh`printf %s ${runId} >${record}`, restartUnit("kubelet")),
  );

/** The cause of a crash may be mended long before the kubelet tries again. */
export const backOff = (cluster: Cluster, after: Ref[]): Step =>
  step({
    id: "kubelet.back-off",
    after,
    probes: { found: lives, retried: fileText(records.crashed) },
    decide({ found, retried }) {
      const held = found.components.filter(({ backOff = 0 }) => backOff >= 40);
      if (held.length === 0 || retried === cluster.runId) return ok;
      return restartFor(records.crashed, cluster, `${listed(unique(namesOf(held)))} again now`);
    },
  });

const refusal = "services have not yet been read";
const longestWaitMs = 15_000;

export const retriedEarly = fileText(records.early);

interface Seen {
  testPod?: kube.KubePod;
  events?: kube.KubeEvent[];
  retried?: string;
}

/**
 * A kubelet refuses pods until it has listed the Services, which it tries less often each time that it finds no API or
 * has no certificate. A refused pod then waits 10 to 15 s. This is only for one that may still have been waiting when the
 * test pod was made.
 */
export function retryEarlyPods(
  host: Host,
  cluster: Cluster,
  { testPod, events = [], retried }: Seen,
): Change | undefined {
  const since = Date.parse(testPod?.metadata.creationTimestamp ?? "") - longestWaitMs;
  const isRefusal = ({ message, source, lastTimestamp }: kube.KubeEvent): boolean =>
    message.includes(refusal) && source?.host === host.nodeName && Date.parse(lastTimestamp ?? "") >= since;
  if (retried === cluster.runId || !events.some(isRefusal)) return undefined;
  return restartFor(records.early, cluster, "the pods again that reached it too early");
}
