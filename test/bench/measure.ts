// The clock, and the rows of the table.
export const rows: string[] = [];
export const seconds = (value: number) => `${value.toFixed(value < 3 ? 2 : 1)} s`;

export function row(job: string, own: string, peer = "", result = "", target = "", met?: boolean): void {
  rows.push(`| ${job} | ${own} | ${peer} | ${result} | ${target} | ${target && (met ? "yes" : "no")} |`);
  console.error(rows.at(-1));
}

export const atMost = (job: string, own: number, peerName: string, peer: number, limit: number, goal?: number) =>
  row(
    job,
    seconds(own),
    `${peerName}: ${seconds(peer)}`,
    `${(own / peer).toFixed(2)} times as long`,
    `at most ${limit}${goal ? `; goal ${goal}` : ""}`,
    own / peer <= limit,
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

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return (performance.now() - began) / 1000;
}

const median = (times: number[]): number => times.toSorted((a, b) => a - b)[times.length >> 1];

/** For jobs that take seconds. One round gives the time of each job, and this gives their medians. */
export async function thrice(round: () => Promise<number[]>): Promise<number[]> {
  const rounds = [await round(), await round(), await round()];
  console.error(rounds.map((times) => times.map(seconds).join(", ")).join("; "));
  return rounds[0].map((_, job) => median(rounds.map((times) => times[job])));
}

/** The median of each job, taking turns so that all meet the same machine. */
export async function medians(count: number, ...jobs: (() => Promise<unknown>)[]): Promise<number[]> {
  const times: number[][] = jobs.map(() => []);
  for (let i = 0; i < count; i++) for (const [j, job] of jobs.entries()) times[j].push(await timed(job));
  return times.map(median);
}
