// Finds out, before any node joins, whether the hosts' network carries pod addresses, and how large a packet may be.

import {
  isOnPodNetwork,
  keptPath,
  linkMtu,
  offLink,
  parsePodPath,
  plainPath,
  podPathFile,
  settledRouting,
  vxlanOverhead,
  vxlanPort,
} from "../../src/cluster/pod-path.js";
import { blocked, change, ok, on, parsed, step } from "../../src/core/decide.js";
import type { Cluster, Host, PodPath, Role } from "../../src/core/host.js";
import type { Problem } from "../../src/core/problem.js";
import type { Probe, Ref, Step } from "../../src/core/step.js";
import { fileText } from "../../src/steps/write.js";
import * as kube from "../common/kube.js";
import { erased, firewallsOpened, isLead } from "../common/refs.js";
import { dial, listen, type Routing, stopListening, trialFile } from "./path-trial.js";

export const recordedPath: Probe<PodPath | undefined> = parsed(fileText(podPathFile), parsePodPath);

interface Answer {
  routing?: Routing | "none";
  mtu: number;
}

const answerOf = ({ runId }: Cluster): Probe<Answer | undefined> =>
  parsed(fileText(trialFile), (text) => {
    const [run, routing, mtu] = text?.trim().split(" ") ?? [];
    return run === runId ? { routing: routing as Answer["routing"], mtu: Number(mtu) } : undefined;
  });

const nodesOf = (cluster: Cluster): Host[] =>
  cluster.hosts.filter((host) => isLead(host, cluster) || isOnPodNetwork(host) || cluster.selected.includes(host.name));

/** What holds from earlier runs: nothing, where the inventory now asks for the other routing. */
function standing(cluster: Cluster): PodPath | undefined {
  const kept = keptPath(cluster);
  return kept?.routing && kept.routing === settledRouting(cluster) ? kept : undefined;
}

function diallersOf(cluster: Cluster): Host[] {
  const stands = standing(cluster) !== undefined;
  return nodesOf(cluster).filter((host) => !isLead(host, cluster) && !(stands && isOnPodNetwork(host)));
}

function routingsToTry(cluster: Cluster): Routing[] {
  const settled = settledRouting(cluster);
  if (settled) return [settled];
  return cluster.hosts.some((host) => offLink(host, cluster.hosts)) ? ["vxlan"] : ["direct", "vxlan"];
}

function noPath(host: Host, cluster: Cluster): Problem {
  const tried = routingsToTry(cluster);
  const causes = {
    direct: "packets with pod addresses are lost, as in most clouds",
    vxlan: `its tunnel, on UDP port ${vxlanPort}, gets no answer`,
  };
  return {
    code: "no-pod-path",
    host: host.name,
    what: `The built-in network cannot join ${host.name} to ${cluster.lead.name}.`,
    cause: `${tried.map((routing) => causes[routing]).join(", and ")}.`,
    next: tried.includes("vxlan")
      ? `Let the nodes reach UDP port ${vxlanPort} on each other, in their security group and their own firewalls. For ufw and firewalld, set open_firewall=true.`
      : "Set pod_routing=vxlan, which tunnels them.",
  };
}

/** The path that suits every node. A lone node leaves the routing open for the first that joins it. */
function pathFrom(cluster: Cluster, answers: Answer[]): PodPath {
  const kept = standing(cluster);
  const tunnels = answers.some(({ routing }) => routing === "vxlan");
  const routing = settledRouting(cluster) ?? (tunnels ? "vxlan" : answers.length > 0 ? "direct" : undefined);
  const spare = routing === "vxlan" ? vxlanOverhead(cluster) : 0;
  const mtus = [
    ...answers.map((answer) => answer.mtu - (answer.routing === routing ? 0 : spare)),
    ...nodesOf(cluster).map((host) => linkMtu(host) - spare),
  ];
  return { version: 1, routing, mtu: Math.min(kept?.mtu ?? Number.POSITIVE_INFINITY, ...mtus) };
}

const named = (id: string, hosts: Host[]): Ref[] => hosts.map(({ name }) => ({ id, host: name }));

/** They run beside the installs, which take longer. */
function trial(host: Host, cluster: Cluster): Step[] {
  const { lead, selected } = cluster;
  const diallers = diallersOf(cluster);
  const place = { overlap: true, beyondLimit: true, probes: { answer: answerOf(cluster) } };
  if (diallers.includes(host))
    return [
      step({
        ...place,
        id: "network.dial",
        after: named("network.listen", [lead]),
        decide: ({ answer }) =>
          answer ? ok : change(`try the path to ${lead.name}`, dial(host, cluster, routingsToTry(cluster))),
      }),
    ];
  if (diallers.length === 0 || !isLead(host, cluster)) return [];
  const involved = [lead, ...diallers].filter(({ name }) => selected.includes(name));
  return [
    step({
      ...place,
      id: "network.listen",
      behind: [...named("os.sysctl", involved), ...involved.flatMap(erased), ...firewallsOpened([lead, ...diallers])],
      decide: ({ answer }) =>
        answer
          ? ok
          : change("listen for the other nodes on a pod address", listen(cluster, diallers, routingsToTry(cluster))),
    }),
    step({
      ...place,
      id: "network.listened",
      after: [{ id: "network.listen" }],
      behind: named("network.dial", diallers),
      decide: ({ answer }) => (answer ? change("stop listening", stopListening) : ok),
    }),
  ];
}

function record(host: Host, cluster: Cluster): Step {
  const diallers = diallersOf(cluster);
  const answers = diallers.map((one) => [`answer ${one.name}`, on(one, answerOf(cluster))]);
  return step({
    id: "network.path",
    after: [...erased(host), ...named("network.dial", diallers)],
    beyondLimit: diallers.length > 0 && nodesOf(cluster).includes(host),
    probes: { saved: recordedPath, ...Object.fromEntries(answers) } as Record<string, Probe<unknown>>,
    decide(found) {
      const heard = diallers.map(({ name }) => found[`answer ${name}`] as Answer | undefined);
      const lost = diallers.find((_, i) => !heard[i] || heard[i].routing === "none");
      if (lost) return blocked(noPath(lost, cluster));
      if (standing(cluster) === plainPath && diallers.length === 0) return ok;
      const [saved, path] = [found.saved as PodPath | undefined, pathFrom(cluster, heard as Answer[])];
      if (saved?.routing === path.routing && saved?.mtu === path.mtu) return ok;
      const how = { direct: "direct routes and ", vxlan: "VXLAN and ", open: "" }[path.routing ?? "open"];
      return change(`choose ${how}an MTU of ${path.mtu} for pods`, kube.writeRecord(podPathFile, path));
    },
  });
}

/** The lead holds a pod address until then. */
export const trialEnded = (cluster: Cluster): Ref[] =>
  diallersOf(cluster).length > 0 ? named("network.listened", [cluster.lead]) : [];

/** A node with no record is taken to have the plain path, so one that is built before the trial ends needs this. */
const leaveOpen = (host: Host): Step =>
  step({
    id: "network.open",
    after: erased(host),
    probes: { saved: recordedPath },
    decide: ({ saved }) =>
      saved
        ? ok
        : change("leave the pods' routing open", kube.writeRecord(podPathFile, { version: 1, mtu: linkMtu(host) })),
  });

/** After an erase there is no install for the trial to run beside, so it runs beside `kubeadm init`. */
export const podPath: Role = (host, cluster) => {
  const recorded = record(host, cluster);
  if (!host.erasing || !isLead(host, cluster)) return [...trial(host, cluster), recorded];
  const open = leaveOpen(host);
  return [open, ...trial(host, cluster), { ...recorded, overlap: true, behind: [open] }];
};
