// A new kubelet refuses pods until it has listed the Services, which it tries less often each time that it still lacks
// its certificate. A pod refused twice then waits 10 to 15 s, unless it changes.

import type { Cluster, Host } from "../../src/core/host.js";
import { sh } from "../../src/core/script.js";
import type { Change } from "../../src/core/step.js";
import type * as kube from "../common/kube.js";
import { apiChange } from "../common/node.js";

export const podsPath = "/api/v1/namespaces/kube-system/pods";
const refusal = "services have not yet been read";
const retriedKey = "kubebed.io/retried";

/** Annotates the host's refused pods until they start. The test pod comes last, and its annotation prevents a second round. */
export function retryEarlyPods(
  host: Host,
  cluster: Cluster,
  testPod: kube.KubePod | undefined,
  pending: kube.KubePod[] = [],
): Change | undefined {
  const refused = pending
    .filter(({ spec }) => spec.nodeName === host.nodeName)
    .filter(({ status }) => JSON.stringify(status).includes(refusal))
    .map(({ metadata }) => metadata.name);
  if (refused.length === 0 || !testPod || testPod.metadata.annotations?.[retriedKey]) return undefined;
  const annotate = sh`for pod in ${[...refused, testPod.metadata.name]}; do
  for try in {1..20}; do
    printf -v patch ${`{"metadata": {"annotations": {"${retriedKey}": "%s"}}}`} "$EPOCHREALTIME"
    said=$(api ${podsPath}/"$pod" -X PATCH -H 'Content-Type: application/merge-patch+json' -d "$patch") || break
    [[ $said == *${refusal}* ]] || break
    sleep 0.5
  done
done`;
  return apiChange(cluster, "retry the pods that reached the kubelet too early", annotate);
}
