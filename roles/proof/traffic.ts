// The step that sends a node's trials, and finds out who drops them.

import { unique } from "../../src/core/data.js";
import { change, fail, ok, on, step } from "../../src/core/decide.js";
import type { Cluster, Host } from "../../src/core/host.js";
import { lines, type Script, sh } from "../../src/core/script.js";
import type { Inquiry, Probe, Ref, Step } from "../../src/core/step.js";
import { type Drop, drops, repeated, withDrop } from "../../src/diagnose/drops.js";
import { exitProblem, looping } from "../../src/diagnose/dying.js";
import { ageOf, type Lives, lives } from "../../src/diagnose/lives.js";
import {
  anyNamespace,
  checkPath,
  proofFolder,
  resolverPath,
  tryFunction,
  writeTrials,
} from "../../src/diagnose/traffic.js";
import { fileText } from "../../src/steps/write.js";
import * as kube from "../common/kube.js";
import { awaitNode } from "../common/node.js";
import { isLead } from "../common/refs.js";
import { foundOn, ofEach } from "./each.js";
import { type Listener, listeners } from "./listeners.js";
import { dnsPods, testService } from "./pods.js";
import { proven, provenPath, proving } from "./records.js";
import { checkTrials, hasServices, peersOf, proofTrials } from "./trials.js";

const trialsPath = `${proofFolder}/trials`;
const failedPath = `${proofFolder}/failed`;

const usualSeconds = 12;

/** A kube-proxy that has lived through an outage of the API backs off for up to a minute to watch, and then again to list. */
export function secondsToServe(own: Lives, leads: Lives): number {
  const apiAge = ageOf(leads, "kube-apiserver");
  return Math.max(usualSeconds, ageOf(own, "kube-proxy") > apiAge ? Math.round(140 - apiAge) : 0);
}

/**
 * `prove FILE` gives each trial some seconds. One gets more only if it may wait for something: the built-in network has
 * its routes already, and refuses a Service that is not yet served. Only a kube-proxy that is behind leads to silence.
 */
export function proveFunction(host: Host, cluster: Cluster, toServe: number): Script {
  const failed = fail({
    code: "pod-network",
    what: `The pod network does not work on ${host.name}.`,
    cause: sh`"a pod there gets \${failure:-no answer, as its network is gone}."`,
    next: "No rule on the hosts was seen to drop it. Check that the network between them carries pod addresses, and its MTU; then: kubebed up",
  });
  const silence = toServe > usualSeconds ? sh`` : sh`$code != 124 &&`;
  const mayBeEarly = cluster.cni.kind === "bridge" ? sh`[[ ${silence} $failure != *'the pod '* ]]` : sh`true`;
  return sh`${tryFunction}
prove() {
  local reached=0 began=$SECONDS code load patience
  until try "$1" $((2 + (SECONDS - began) / 4)) '' $reached; do
    code=$? patience=6
    ((\${passed:-0} <= reached)) || reached=$passed began=$SECONDS
    read -r load _ </proc/loadavg
    if ${mayBeEarly}; then patience=$((\${load%.*} >= 2 * ${host.facts.cpus} ? ${Math.max(60, toServe)} : ${toServe})); fi
    ((SECONDS - began < patience)) || { cp "$1" ${failedPath}; ${failed}; }
    sleep 0.1
  done
}`;
}

/** Asks `hosts` what they drop while `dialler` repeats its trials, and what keeps dying there. */
function whoDrops(dialler: Host, hosts: Host[], { podCidrs, serviceCidrs }: Cluster): Inquiry<object> {
  const watching = (host: Host): Probe<Drop[]> => on(host, drops(host === dialler ? repeated(failedPath) : undefined));
  return {
    probes: {
      ...Object.fromEntries(hosts.map((host) => [`drops ${host.name}`, watching(host)])),
      ...ofEach(hosts, "lives", lives),
    },
    explain(found, failure) {
      const dropped = Object.fromEntries(hosts.map((host) => [host.name, foundOn<Drop[]>(host, "drops", found)]));
      const [dying] = hosts.flatMap((host) =>
        looping(foundOn(host, "lives", found)).map((one) => ({ ...exitProblem(one), host: host.name })),
      );
      return withDrop({ ...failure, host: dialler.name }, dropped, [...podCidrs, ...serviceCidrs], dying);
    },
  };
}

export function traffic(host: Host, cluster: Cluster, hosts: Host[], after: Ref[]): Step {
  const { lead, runId } = cluster;
  const peers = peersOf(host, hosts);
  const nodeNames = (list: Host[]): string[] => list.map(({ nodeName }) => nodeName);
  return step({
    id: "proof.traffic",
    after,
    beyondLimit: isLead(host, cluster),
    probes: {
      run: on(lead, proving),
      proven,
      service: on(lead, testService),
      dns: on(lead, dnsPods),
      resolver: fileText(resolverPath),
      ownLives: lives,
      leadsLives: on(lead, lives),
      ...ofEach(hosts, "listeners", listeners(cluster)),
    },
    decide({ run, proven, service, dns, resolver, ownLives, leadsLives, ...found }) {
      if (run !== runId || proven === runId) return ok;
      if (!dns || (hasServices(cluster) && !service))
        return awaitNode(host, cluster, "the API server to answer", "the test pods cannot be read.");
      const all = Object.fromEntries(
        hosts.map((one) => [one.nodeName, foundOn<Listener[] | undefined>(one, "listeners", found) ?? []]),
      );
      const targets = { listeners: all, service: service?.spec.clusterIPs ?? [], dnsPods: dns, resolver };
      const [pod, witness] = [all[host.nodeName]?.[0], all[host.nodeName]?.find(({ name }) => name === "witness")];
      const route = [cluster, host.nodeName, nodeNames(peers), targets] as const;
      const script = lines(
        proveFunction(host, cluster, secondsToServe(ownLives, leadsLives)),
        sh`rm -f ${provenPath}`,
        writeTrials(trialsPath, pod?.namespace ?? "none", [], proofTrials(...route)),
        writeTrials(checkPath, witness?.namespace ?? anyNamespace, nodeNames(hosts), checkTrials(...route)),
        sh`prove ${trialsPath}; prove ${checkPath}`,
        sh`mkdir -p ${kube.stateFolder}; echo 1 ${runId} >${provenPath}`,
      );
      const summary = `reach other pods${hasServices(cluster) ? ", Services and DNS" : ""} from a pod`;
      const inquiry = whoDrops(host, unique([host, ...peers, lead]), cluster);
      return change(summary, script, { inquiry, shownBy: ["proven"] });
    },
  });
}
