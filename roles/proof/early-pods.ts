// A kubelet refuses pods until it has listed the Services, which it tries less often each time that it finds no API or
// has no certificate. A refused pod then waits 10 to 15 s. A kubelet that starts forgets both back-offs.

import { change } from "../../src/core/decide.js";
import type { Cluster, Host } from "../../src/core/host.js";
import { lines, sh } from "../../src/core/script.js";
import type { Change } from "../../src/core/step.js";
import { restartUnit } from "../../src/steps/service.js";
import { fileText } from "../../src/steps/write.js";
import type * as kube from "../common/kube.js";

const refusal = "services have not yet been read";
const longestWaitMs = 15_000;
const retriedPath = "/run/kubebed/retried-early";

/** The id of the last run that restarted the kubelet for this. */
export const retriedEarly = fileText(retriedPath);

interface Seen {
  testPod?: kube.KubePod;
  events?: kube.KubeEvent[];
  retried?: string;
}

/** Once in a run, and only for a pod that may still have been waiting when the test pod was made. */
export function retryEarlyPods(
  host: Host,
  { runId }: Cluster,
  { testPod, events = [], retried }: Seen,
): Change | undefined {
  const since = Date.parse(testPod?.metadata.creationTimestamp ?? "") - longestWaitMs;
  const isRefusal = ({ message, source, lastTimestamp }: kube.KubeEvent): boolean =>
    message.includes(refusal) && source?.host === host.nodeName && Date.parse(lastTimestamp ?? "") >= since;
  if (retried === runId || !events.some(isRefusal)) return undefined;
  const script = lines(sh`printf %s ${runId} >${retriedPath}`, restartUnit("kubelet"));
  return change("restart the kubelet, so that it tries the pods again that reached it too early", script);
}
