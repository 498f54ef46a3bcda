// Whatever keeps dying is told by its deaths and quoted in its own words. No message decides that.

import type { Problem } from "../core/problem.js";
import { crashCause, decisive, isControlPlanePart, kubeletCause } from "./causes.js";
import type { Component, Life, Lives } from "./lives.js";

/** One that lives longer than this works for a while. Nobody waits to see it die again. */
const shortSeconds = 60;

const lengthOf = ({ startedAt, endedAt }: Life): number => endedAt - startedAt;
const isShort = (life: Life): boolean => lengthOf(life) < shortSeconds;

export function exitProblem({ name, pod, lastError, log }: Component): Problem {
  const cause = decisive(lastError) || "it logged no error.";
  if (pod) return { ...crashCause(name, pod, lastError), cause: `${cause} (${log})` };
  const general = {
    code: name === "kubelet" ? "kubelet-exits" : "runtime-exits",
    what: `${name === "kubelet" ? "The kubelet" : name} exits after every start.`,
    cause,
    next: `Mend that cause and run kubebed up; \`${log}\` on the host has the whole log.`,
  };
  return (name === "kubelet" && kubeletCause(lastError)) || general;
}

/** It is held back, or it died young and has not yet outlived that. */
function isShaky({ state, startedAt, deaths, backOff, pod, log }: Component, now: number): boolean {
  const last = deaths.at(-1);
  if (backOff !== undefined) return true;
  if (!last || !isShort(last)) return false;
  // A container that stays down and is not held back belongs to a pod that has ended. One that was started again before
  // will be again, and a busy kubelet is late to say so.
  if (state === "down") return !pod || now - last.endedAt < (log.endsWith("/0.log") ? 3 : 15);
  return now - startedAt < lengthOf(last) * 1.5 + 3;
}

export const shaky = ({ now, components }: Lives): Component[] => components.filter((one) => isShaky(one, now));

/** The kubelet starts a container again at once after its first death, then after 10 s, then after 20 s. */
const deathsInARow = ({ deaths, backOff }: Component): number =>
  backOff ? 2 + Math.log2(backOff / 10) : deaths.length - 1 - deaths.findLastIndex((life) => !isShort(life));

/** Those that are in a loop, as far as one look can tell. The kubelet counts a boot as a death, so one kill proves none. */
export const looping = (lives: Lives): Component[] =>
  shaky(lives).filter((one) => deathsInARow(one) >= (one.killed ? 3 : 2));

/** Which of the things that others need did not answer. */
export type Lacking = "containerd" | "etcd" | "api";

export interface Look extends Lives {
  lacking: Lacking[];
  /** The host is short of CPU. */
  starved: boolean;
}

/** What a component can die for lack of. Those of the control plane wait some seconds for a server before they give up. */
function needsOf({ name, pod }: Component, life: Life): Lacking[] {
  const waited = lengthOf(life) >= 8;
  if (!pod) return name === "kubelet" ? ["containerd", ...(waited ? ["api" as const] : [])] : [];
  if (!isControlPlanePart(name)) return ["api"];
  if (!waited || name === "etcd") return [];
  return name === "kube-apiserver" ? ["etcd"] : ["api"];
}

const folderOf = ({ log }: Component): string => log.replace(/\d+\.log$/, "");
const withoutNumbers = ({ lastError }: Component): string => lastError.replace(/\d+/g, "");

/**
 * The first component that has died three times in a row, the last of them after `since`. For the control plane, which
 * takes long over each life, two deaths with the same words will do, unless the host is starved.
 */
export function keepsDying(looks: readonly Look[], since: number): Problem | undefined {
  const latest = looks.at(-1);
  const isExcused = (component: Component, life: Life): boolean =>
    looks.some(
      ({ now, lacking }) => now >= life.startedAt && needsOf(component, life).some((need) => lacking.includes(need)),
    );
  function isGuilty(component: Component): boolean {
    const last = component.deaths.at(-1);
    if (!last || last.endedAt < since || isExcused(component, last)) return false;
    // A kubelet that restarts forgets its back-offs, so a container's deaths are also counted from look to look.
    const alike = looks
      .flatMap(({ components }) => components)
      .filter(
        (one) => one.pod && folderOf(one) === folderOf(component) && withoutNumbers(one) === withoutNumbers(component),
      );
    const seen = new Set(
      alike.flatMap(({ deaths }) => deaths.filter((life) => !isExcused(component, life)).map(({ endedAt }) => endedAt)),
    );
    return (
      deathsInARow(component) >= 3 || seen.size >= (isControlPlanePart(component.name) && !latest?.starved ? 2 : 3)
    );
  }
  const guilty = latest && shaky(latest).find(isGuilty);
  return guilty && exitProblem(guilty);
}
