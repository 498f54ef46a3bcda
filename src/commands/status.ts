import { proven } from "../../roles/proof/records.js";
import type { Fault } from "../cluster/standing.js";
import { unique } from "../core/data.js";
import type { HostReport, Outcome } from "../core/events.js";
import { unlessInterrupted } from "../core/interrupt.js";
import { KubebedError, type Problem } from "../core/problem.js";
import type { Machine } from "../core/provider.js";
import { sh } from "../core/script.js";
import type { Result } from "../core/shell.js";
import { counted, namesOf } from "../core/words.js";
import { liveDrivers } from "../diagnose/drivers.js";
import { Reader } from "../engine/reader.js";
import { apiFunctions } from "../kubernetes/api.js";
import { internalIps, type KubeNode, nodeNamed, readiness } from "../kubernetes/objects.js";
import { runCommand } from "../run/command.js";
import { isToBeErased } from "../run/erase-order.js";
import { condemned, finishErase, killedIn, readStanding, unfinished } from "../run/faults.js";
import { clusterHealth } from "../run/health.js";
import type { Options } from "../run/options.js";
import { type Connection, withSession } from "../run/session.js";

export interface HostStatus extends HostReport {
  role: "control-plane" | "worker";
  machine: Machine["state"] | "unreachable";
  /** Absent when the API server does not answer, or does not know the node. */
  node?: { name: string; ready: boolean; schedulable: boolean; addresses: string[] };
  versions?: { kubelet?: string; runtime?: string };
}

export interface StatusOutcome extends Outcome<HostStatus> {
  /** `absent`: no control plane that answered holds a cluster. */
  api?: "up" | "down" | "absent";
  /** Those in force on the hosts inside `--limit` and on the control planes. */
  faults?: Fault[];
}

const noCluster = 99;
const nodesScript = sh`[[ -e /etc/kubernetes/manifests/kube-apiserver.yaml ]] || exit ${noCluster}
${apiFunctions}
api /api/v1/nodes --max-time 4`;

async function inspect(connection: Connection) {
  const { spec, shell } = connection;
  const scripts = [liveDrivers.script, sh`kubelet --version; containerd --version`];
  const reader = new Reader(new Map([[spec.name, shell]]));
  const [results, standing, erasing, { run }] = await Promise.all([
    shell.request(spec.controlPlane ? [...scripts, nodesScript] : scripts),
    readStanding(reader, [connection]),
    isToBeErased(reader, spec.name),
    reader.read(spec.name, { run: proven }),
  ]);
  const [drivers, installed, nodes] = results as [Result, Result, Result?];
  const { kubelet, runtime, pods } = liveDrivers.parse(drivers);
  const containerd = /^containerd \S+ v?(\S+)/m.exec(installed.stdout)?.[1];
  const versions = {
    kubelet: /^Kubernetes v(\S+)/m.exec(installed.stdout)?.[1],
    runtime: containerd && `containerd ${containerd}`,
  };
  return {
    name: spec.name,
    driver: { kubelet, runtime, pods },
    versions,
    nodes,
    erasing,
    proven: run !== "",
    ...standing,
  };
}

function fromNode(node: KubeNode): Pick<HostStatus, "node" | "versions"> {
  const { metadata, spec, status } = node;
  return {
    node: {
      name: metadata.name,
      ready: readiness(node)?.status === "True",
      schedulable: !spec.unschedulable,
      addresses: internalIps(node),
    },
    versions: {
      kubelet: status.nodeInfo.kubeletVersion.replace(/^v/, ""),
      runtime: status.nodeInfo.containerRuntimeVersion?.replace(/:\/\/v?/, " "),
    },
  };
}

function verdict(
  hosts: HostStatus[],
  api: StatusOutcome["api"],
  ailments: Problem[],
  /** A run changed a host, and did not get as far as its proof. */
  unproven: boolean,
): Pick<Outcome, "summary" | "next"> {
  const inState = (state: HostStatus["machine"]) => hosts.filter(({ machine }) => machine === state).length;
  const ready = hosts.filter(({ node, machine }) => node?.ready && machine !== "stopped").length;
  if (inState("absent") === hosts.length) return { summary: "No machine has been created.", next: "kubebed up" };
  if (inState("suspended") > 0)
    return {
      summary: `${inState("suspended")} of ${counted(hosts.length, "machine")} suspended.`,
      next: "kubebed resume",
    };
  if (api === "absent") return { summary: "There is no cluster on these hosts.", next: "kubebed up" };
  if (api === "down")
    return { summary: "No API server answers.", next: inState("running") ? "kubebed doctor" : "kubebed up" };
  // A node whose drivers disagree stays Ready, and runs no pod.
  const split = hosts.filter(({ driver }) => new Set(Object.values(driver ?? {}).filter(Boolean)).size > 1).length;
  const stopped = inState("stopped") > 0 ? ` ${counted(inState("stopped"), "machine")} stopped.` : "";
  const summary = `${ready} of ${counted(hosts.length, "node")} Ready.${stopped}`;
  if (split)
    return { summary: `${summary} Cgroup drivers disagree on ${counted(split, "node")}.`, next: "kubebed doctor" };
  if (ailments[0])
    return { summary: `${summary} ${unique(ailments.map(({ what }) => what)).join(" ")}`, next: "kubebed doctor" };
  if (hosts.some(({ node, machine }) => !node || machine !== "running")) return { summary, next: "kubebed up" };
  if (ready < hosts.length && unproven) return { summary, next: "kubebed up" };
  return { summary, next: ready < hosts.length ? "kubebed doctor" : 'export KUBECONFIG="$(kubebed kubeconfig)"' };
}

/** Fails only for a machine that should answer and does not. */
export function status(options: Options): Promise<StatusOutcome> {
  return runCommand({ name: "status", loose: true }, options, async (project): Promise<StatusOutcome> => {
    const machines = await project.provider.find();
    const states = new Map(machines.machines.map(({ name, state }) => [name, state]));
    const selected = new Set(project.selected.map(({ name }) => name));
    const asked = project.spec.hosts.filter(
      ({ name, controlPlane }) => states.get(name) === "running" && (controlPlane || selected.has(name)),
    );
    const problems: Problem[] = [];
    const [answers, ailments] = await withSession(project, machines, asked, { optional: () => true }, (session) => {
      problems.push(...session.problems);
      const attempts = session.connections.map((connection) =>
        inspect(connection).catch((error) => {
          if (!(error instanceof KubebedError)) throw error;
          problems.push(...error.problems.map((problem) => ({ ...problem, host: connection.spec.name })));
        }),
      );
      const answered = Promise.all(attempts);
      const health = clusterHealth(project, session.connections);
      // Through a partition each trial takes its whole time limit, only to find what was broken on purpose.
      const faulty = answered.then((all) => (all.some((one) => one?.faults.length) ? ([] as Problem[]) : health));
      return unlessInterrupted(project, Promise.all([answered, Promise.race([faulty, health])]));
    });
    const found = new Map(answers.flatMap((answer) => (answer ? [[answer.name, answer]] : [])));

    const replies = [...found.values()].flatMap(({ name, nodes, faults }) => {
      const isHeld = faults.some(({ target }) => target === "kube-apiserver");
      return nodes ? [{ host: name, ...nodes, code: isHeld ? 1 : nodes.code }] : [];
    });
    const reply = replies.find(({ code }) => code === 0) ?? replies.find(({ code }) => code !== noCluster);
    const nodes: KubeNode[] = reply?.code === 0 ? JSON.parse(reply.stdout).items : [];
    const empty = !reply && (replies.length > 0 || [...states.values()].every((state) => state === "absent"));
    const api = reply?.code === 0 ? "up" : empty ? "absent" : "down";
    const faults = [...killedIn(machines), ...[...found.values()].flatMap((answer) => answer.faults)];
    const restoring = [...found.values()].find((answer) => answer.restoring)?.restoring;
    if (restoring) ailments.unshift(unfinished(restoring));
    const erasing = namesOf([...found.values()].filter((answer) => answer.erasing));
    if (erasing.length > 0) project.warn(condemned(erasing));
    // Their advice would be to repair what was broken on purpose.
    else if (faults.length === 0) ailments.forEach(project.warn);

    const hosts: Record<string, HostStatus> = {};
    for (const { name, nodeName, controlPlane } of project.selected) {
      const node = nodeNamed(nodes, nodeName);
      const [state = "absent", answer] = [states.get(name), found.get(name)];
      hosts[name] = {
        steps: [],
        role: controlPlane ? "control-plane" : "worker",
        machine: state === "running" && !answer ? "unreachable" : state,
        driver: answer?.driver,
        ...(node ? fromNode(node) : { versions: answer?.versions }),
      };
    }
    const errors = problems.filter(({ host = "" }) => selected.has(host));
    problems.filter((problem) => !errors.includes(problem)).forEach(project.warn);
    const { summary, next } =
      faults.length > 0
        ? { summary: `${counted(faults.length, "fault")} in force.`, next: "kubebed heal" }
        : erasing.length > 0
          ? { summary: "An erase was cut off.", next: finishErase }
          : verdict(
              Object.values(hosts),
              api,
              ailments,
              [...found.values()].some((answer) => !answer.proven),
            );
    const ok = errors.length === 0;
    const ending = ok ? { next } : { failure: "unreachable" as const };
    return { ok, changed: 0, hosts, problems: errors, api, faults, summary, ...ending };
  });
}
