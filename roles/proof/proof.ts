// Ready proves little: a node with mismatched drivers stays Ready. So a pod is started on every node and used. A run that
// finds the cluster as that proof left it repeats a few of its trials, with no pod.

import { ok, step, wait } from "../../src/core/decide.js";
import type { Cluster, Host } from "../../src/core/host.js";
import { lines, sh } from "../../src/core/script.js";
import type { Change, Lanes, Ref, Step, Wait } from "../../src/core/step.js";
import { shaky } from "../../src/diagnose/dying.js";
import { ageOf, type Lives, lives } from "../../src/diagnose/lives.js";
import { type Checked, liveCheck } from "../../src/diagnose/traffic.js";
import * as kube from "../common/kube.js";
import { apiChange, awaitApi, nodeStep, unready } from "../common/node.js";
import { isLead } from "../common/refs.js";
import { foundOn, ofEach, symptomsOfAll } from "./each.js";
import { listening } from "./listeners.js";
import { cleanUp, createService, dnsPods, events, isOfRun, podsRun, startPods, testSlices } from "./pods.js";
import { portsAnswer } from "./ports.js";
import { proven, provenPath, proving } from "./records.js";
import { steady } from "./steady.js";
import { traffic } from "./traffic.js";
import { hasServices } from "./trials.js";

/** The hosts that a run proves. */
export const provenHosts = (cluster: Cluster): Host[] =>
  cluster.hosts.filter((host) => isLead(host, cluster) || cluster.selected.includes(host.name));

interface Seen {
  proven: string;
  checked: Checked;
  lives: Lives;
}

/** Why a host's last proof no longer counts. */
export function doubt(host: Host, hosts: Host[], { proven, checked, lives }: Seen): string | undefined {
  if (!proven) return `${host.name} has changed, or was never proven`;
  if (checked.failure) return `the pod network of ${host.name} gets ${checked.failure}`;
  if (!checked.passed) return `${host.name} cannot repeat its last proof, as after a boot`;
  const unproven = hosts.find(({ nodeName }) => !checked.covered.includes(nodeName));
  if (unproven) return `${host.name} has not been proven together with ${unproven.name}`;
  const [restarted] = shaky(lives);
  return restarted && `${restarted.name} has restarted on ${host.name}`;
}

const lacksPods = (proxy?: kube.Workload): boolean => (proxy?.status?.numberUnavailable ?? 0) > 0;

const podsId = "proof.pods";

function starting(cluster: Cluster): Change {
  const hosts = provenHosts(cluster);
  const places = hosts.length === 1 ? [...hosts, ...hosts] : hosts;
  const script = lines(
    sh`rm -f ${provenPath}`,
    startPods(cluster, places, hasServices(cluster) && createService(cluster)),
  );
  return { ...apiChange(cluster, "start a pod on every node", script), shownBy: ["run"] };
}

const startEarly = (cluster: Cluster, after: Ref[]): Step =>
  step({
    id: podsId,
    after,
    overlap: true,
    beyondLimit: true,
    probes: { run: proving },
    decide: ({ run }) => (run === cluster.runId ? ok : starting(cluster)),
  });

function startInDoubt(cluster: Cluster, after: Ref[], forced: boolean): Step {
  const hosts = provenHosts(cluster);
  const isWhole = hosts.length === cluster.hosts.length + cluster.absent.length;
  const check = liveCheck(hosts.map(({ nodeName }) => nodeName));
  return step({
    id: podsId,
    after,
    beyondLimit: true,
    probes: {
      run: proving,
      nodes: kube.nodes,
      workloads: kube.systemWorkloads,
      ...ofEach(hosts, "proven", proven),
      ...ofEach(hosts, "checked", check),
      ...ofEach(hosts, "lives", lives),
    },
    decide({ run, nodes, workloads: [, , proxy], ...found }) {
      if (run === cluster.runId) return ok;
      // With `cni: none` there is nothing to prove until somebody has installed a network.
      if (awaitsNetwork(cluster, nodes) && !forced) return ok;
      const seen = (host: Host): Seen => ({
        proven: foundOn(host, "proven", found),
        checked: foundOn(host, "checked", found),
        lives: foundOn(host, "lives", found),
      });
      const doubts = hosts.flatMap((host) => doubt(host, hosts, seen(host)) ?? []);
      if (isWhole && lacksPods(proxy)) doubts.push("kube-proxy does not run on every node");
      if (doubts.length === 0 && !forced) return ok;
      return { ...starting(cluster), diff: forced ? undefined : doubts.join("\n") };
    },
  });
}

export const awaitsNetwork = (cluster: Cluster, nodes?: kube.KubeNode[]): boolean =>
  cluster.cni.kind === "none" &&
  provenHosts(cluster).some((host) => unready(host, kube.nodeNamed(nodes, host.nodeName)));

const takesDns = (node: kube.KubeNode): boolean =>
  node.metadata.labels?.[kube.controlPlaneTaint.key] !== undefined && !node.spec.unschedulable && kube.isReady(node);

const secondsRunning = ({ status }: kube.KubePod, now: number): number =>
  now - Date.parse(status.containerStatuses?.[0]?.state.running?.startedAt ?? "") / 1000;

/** After a boot the controller manager waits for its old lease to end. Until then Services lead to pods that are gone. */
function awaitControllers(cluster: Cluster, leads: Lives): Wait {
  const hasJustStarted = ["kube-apiserver", "kube-controller-manager"].some((name) => ageOf(leads, name) < 90);
  const hasStandby = cluster.hosts.filter(({ controlPlane }) => controlPlane).length > 1;
  const seconds = hasJustStarted ? 90 : hasStandby ? 30 : 15;
  const otherwise = {
    code: "controllers-idle",
    what: "The controller manager does not act.",
    cause: `it gave a new Service no endpoints within ${seconds} s.`,
    next: "kubebed logs ./kubebed-logs",
  };
  return wait("the controller manager to act", seconds, otherwise, symptomsOfAll(provenHosts(cluster)));
}

const dnsRuns = (cluster: Cluster, after: Ref[]): Step =>
  nodeStep(cluster.lead, cluster, {
    id: "proof.dns",
    after,
    beyondLimit: true,
    probes: {
      api: kube.apiTrouble,
      found: kube.systemWorkloads,
      events,
      pods: dnsPods,
      lives,
      run: proving,
      slices: testSlices,
    },
    decide({ api, found: [dns], nodes, events, pods = [], lives, run, slices }) {
      if (api)
        return awaitApi(
          `The control plane on ${cluster.lead.name} does not come up.`,
          `its API server is not ready: ${api}`,
        );
      const needed = Math.min(nodes.filter(takesDns).length > 1 ? 2 : 1, dns?.spec?.replicas || 1);
      if (awaitsNetwork(cluster, nodes) || !hasServices(cluster)) return ok;
      const lacksEndpoints = run === cluster.runId && slices?.every((one) => !isOfRun(one, cluster));
      if (lacksEndpoints) return awaitControllers(cluster, lives);
      // The pod of a deleted Node counts as ready, and is sent queries, until it is collected a minute later.
      const hasStray = pods.some((pod) => kube.isReady(pod) && !kube.nodeNamed(nodes, pod.spec.nodeName ?? ""));
      // One that runs and stays unready cannot reach the API, and the traffic that follows finds out why.
      const haveHadTime = pods.length >= needed && pods.every((pod) => secondsRunning(pod, lives.now) > 12);
      if (!hasStray && ((dns?.status?.readyReplicas ?? 0) >= needed || haveHadTime)) return ok;
      const otherwise = {
        code: "dns-down",
        what: "The cluster's DNS does not come up.",
        cause:
          events?.findLast(({ involvedObject }) => involvedObject.name.startsWith("coredns-"))?.message ??
          "too few CoreDNS pods are ready.",
        next: "kubebed logs ./kubebed-logs",
      };
      return wait("CoreDNS to be ready", 300, otherwise, symptomsOfAll(provenHosts(cluster)));
    },
  });

export interface ProofChoices {
  /** All of it runs, doubt or none. */
  forced?: boolean;
  /** For a cluster that was never proven: the test pods start as soon as these steps have ended. */
  podsAfter?: Ref[];
}

/** The proof's steps for each host, which come after `earlier` on all hosts. */
export function proof(cluster: Cluster, earlier: Ref[], { forced = false, podsAfter }: ProofChoices = {}): Lanes {
  const hosts = provenHosts(cluster);
  const names = new Set(hosts.map(({ name }) => name));
  const onLead = (id: string): Ref => ({ id, host: cluster.lead.name });
  const onAll = (id: string): Ref[] => hosts.map(({ name }) => ({ id, host: name }));
  // The traffic waits for every host's pod, and so for all of `earlier`.
  const shareOf = (host: Host): Ref[] =>
    earlier.filter((ref) => ref.host === host.name || (isLead(host, cluster) && !names.has(ref.host ?? "")));
  const stepsOf = (host: Host): Step[] => {
    const starts = podsRun(host, cluster, "proof.pod", [onLead(podsId), ...(podsAfter ? shareOf(host) : [])], {
      unreported: true,
    });
    const listens = listening(host, cluster, [starts]);
    const runs = podsRun(host, cluster, "proof.reported", [starts]);
    const used = traffic(host, cluster, hosts, [...onAll(listens.id), ...onAll(runs.id), onLead("proof.dns")]);
    const stays = steady(host, cluster, [used]);
    const ports = portsAnswer(host, cluster, hosts, onAll(stays.id));
    if (!isLead(host, cluster)) return [starts, listens, runs, used, stays, ports];
    const cleaned = { ...cleanUp(cluster, "proof.clean", onAll(used.id)), beyondLimit: true, overlap: true };
    const created = podsAfter ? startEarly(cluster, podsAfter) : startInDoubt(cluster, earlier, forced);
    return [created, starts, listens, runs, dnsRuns(cluster, [runs]), used, cleaned, stays, ports];
  };
  return new Map(hosts.map((host) => [host.name, stepsOf(host)]));
}
