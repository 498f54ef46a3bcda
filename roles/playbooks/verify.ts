import { judged, step } from "../../src/core/decide.js";
import type { Cluster, Host } from "../../src/core/host.js";
import type { Lanes, Step } from "../../src/core/step.js";
import { healthProbes, healthProblems } from "../../src/diagnose/health.js";
import { addonsRun } from "../addons/index.js";
import { reach } from "../preflight/network.js";
import { provenHosts } from "../proof/proof.js";
import { lanesOf, wholeProof } from "./lanes.js";

/** Nothing is repaired, so what is down fails at once instead of being waited for. */
const isUp = (host: Host): Step =>
  step({
    id: "verify.health",
    probes: healthProbes,
    decide: (found) => judged(healthProblems(host.name, found).find(({ severity }) => severity !== "warning")),
  });

export function verifyPlaybook(cluster: Cluster): Lanes {
  const hosts = provenHosts(cluster);
  const proving = wholeProof(cluster, [], { forced: true });
  return lanesOf(hosts, (host) => [
    reach(host, cluster),
    isUp(host),
    ...addonsRun(host, cluster),
    ...(proving.get(host.name) ?? []),
  ]);
}
