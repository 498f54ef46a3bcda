// The clock, and the rows of the table.
import { execFileSync } from "node:child_process";
import { cpus } from "node:os";

export const rows: string[] = [];
export const seconds = (value: number) => `${value.toFixed(value < 3 ? 2 : 1)} s`;

export function row(job: string, own: string, peer = "", result = "", target = "", met?: boolean): void {
  rows.push(`| ${job} | ${own} | ${peer} | ${result} | ${target} | ${target && (met ? "yes" : "no")} |`);
  console.error(rows.at(-1));
}

export interface Timing {
  seconds: number;
  /** What the whole machine spent meanwhile, the hosts included. */
  cpuSeconds: number;
}

/** The ratio with no core ever idle is the least that this much work can take on this machine. */
export function atMost(job: string, own: Timing, peerName: string, peer: Timing, limit: number, goal?: number): void {
  const [ratio, busy] = [own.seconds / peer.seconds, own.cpuSeconds / cpus().length / peer.seconds];
  row(
    job,
    `${seconds(own.seconds)}; CPU ${seconds(own.cpuSeconds)}`,
    `${peerName}: ${seconds(peer.seconds)}`,
    `${ratio.toFixed(2)} times as long; ${busy.toFixed(2)} with no core idle`,
    `at most ${limit}${goal ? `; goal ${goal}` : ""}`,
    ratio <= limit,
  );
}

/** A part of a job that kubebed cannot do without, and so the least that the job can take. */
export const alone = (part: string, own: Timing, peerName: string, peer: Timing): void =>
  row(
    `Alone: ${part}`,
    `${seconds(own.seconds)}; CPU ${seconds(own.cpuSeconds)}`,
    `${peerName}: ${seconds(peer.seconds)}`,
    `${(own.seconds / peer.seconds).toFixed(2)} times as long`,
  );

export const faster = (job: string, own: number, peerName: string, peer: number, limit: number) =>
  row(
    job,
    seconds(own),
    `${peerName}: ${seconds(peer)}`,
    `${(peer / own).toFixed(1)} times as fast`,
    `at least ${limit}`,
    peer / own >= limit,
  );

const cpuSeconds = (): number =>
  cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys + times.irq, 0) / 1000;

export async function measured(work: () => Promise<unknown>): Promise<Timing> {
  // What an earlier job left to be written is not this one's.
  execFileSync("sync");
  const [spent, began] = [cpuSeconds(), performance.now()];
  await work();
  return { seconds: (performance.now() - began) / 1000, cpuSeconds: cpuSeconds() - spent };
}

export const timed = async (work: () => Promise<unknown>): Promise<number> => (await measured(work)).seconds;

const median = (all: Timing[]): Timing => all.toSorted((a, b) => a.seconds - b.seconds)[all.length >> 1];

/** For jobs that take seconds. One round gives the time of each job, and this gives their medians. */
export async function thrice(round: () => Promise<Timing[]>): Promise<Timing[]> {
  const rounds = [await round(), await round(), await round()];
  console.error(rounds.map((times) => times.map((one) => seconds(one.seconds)).join(", ")).join("; "));
  return rounds[0].map((_, job) => median(rounds.map((times) => times[job])));
}

/** The median of each job, taking turns so that all meet the same machine. */
export async function medians(count: number, ...jobs: (() => Promise<unknown>)[]): Promise<Timing[]> {
  const times: Timing[][] = jobs.map(() => []);
  for (let i = 0; i < count; i++) for (const [j, job] of jobs.entries()) times[j].push(await measured(job));
  return times.map(median);
}
