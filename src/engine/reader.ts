import { randomUUID } from "node:crypto";
import { KubebedError, type Problem } from "../core/problem.js";
import { lines, sh } from "../core/script.js";
import type { Result, Shell, Streams } from "../core/shell.js";
import type { Inquiry, Probe, Probes } from "../core/step.js";

const probeSeconds = 120;

/** For each probe by name: an answer of that round, or of a later one, is not asked for again. */
export type Since = (name: string) => number;
export const afresh = Number.POSITIVE_INFINITY;

interface Batch {
  probes: Probe<unknown>[];
  positions: Map<string, number>;
  results: Promise<Result[]>;
  round: number;
}

/** One request. Most probes only read a file, and a fork costs more than that, so the light ones share a script. */
async function ask(shell: Shell, probes: Probe<unknown>[], streams: Streams): Promise<Result[]> {
  const mark = randomUUID();
  const ended = sh`_kb_ended() { printf '%s%d%s' ${mark} $? ${mark}; }`;
  const shared = probes.filter(({ light }) => light).map(({ script }) => lines(sh`{ ${script}`, sh`}; _kb_ended`));
  const own = probes.filter(({ light }) => !light).map(({ script }) => script);
  const results = await shell.request(shared.length > 0 ? [...own, lines(ended, shared)] : own, probeSeconds, streams);
  const parts = results[own.length]?.stdout.split(mark) ?? [];
  let [nextOwn, nextPart] = [0, 0];
  return probes.map(({ light }) => {
    if (!light) return results[nextOwn++] ?? { code: 124, stdout: "", stderr: "" };
    const [stdout = "", code = "124"] = [parts[nextPart++], parts[nextPart++]];
    return { code: Number(code), stdout, stderr: "" };
  });
}

/** Answers probes. All that are asked in one turn of the event loop travel in one request a host, duplicates merged. */
export class Reader {
  private readonly batches = new Map<string, Batch>();
  /** The last request that carried each script, by host. */
  private readonly carried = new Map<string, Map<string, Batch>>();
  /** Counts the turns in which requests were sent. */
  private round = 1;
  /** Thirty hosts share one answer about the Nodes, so it is parsed once. */
  private readonly parsed = new WeakMap<Result, Map<unknown, unknown>>();

  /** None of kubebed's own probes reads stderr. */
  constructor(
    private readonly shells: ReadonlyMap<string, Shell>,
    private readonly streams: Streams = { stderr: false },
  ) {}

  shell(host: string): Shell {
    const shell = this.shells.get(host);
    if (shell) return shell;
    throw new KubebedError("input", {
      code: "bad-role",
      what: `A step names the host ${host}.`,
      cause: "this run has no such host.",
      next: "Use the name of one of cluster.hosts.",
    });
  }

  async read<Found>(host: string, probes: Probes<Found>, since: Since = () => afresh): Promise<Found> {
    const entries = Object.entries<Probe<unknown>>(probes);
    const answers = entries.map(([name, probe]) => this.answer(probe.host ?? host, name, probe, since(name)));
    const values = await Promise.all(answers);
    return Object.fromEntries(entries.map(([name], i) => [name, values[i]])) as Found;
  }

  /** Adds probes to a request that is about to go to the host anyway. */
  readAhead(host: string, probes: Probe<unknown>[]): void {
    if (this.batches.has(host)) for (const probe of probes) this.enqueue(host, probe);
  }

  /** The last round in which any of them was asked. */
  lastRound(host: string, probes: Probe<unknown>[]): number {
    return Math.max(0, ...probes.map((one) => this.carried.get(one.host ?? host)?.get(one.script.text)?.round ?? 0));
  }

  /** A host that cannot be asked must not hide the failure itself. */
  async inquire<Found>(host: string, inquiry: Inquiry<Found> | undefined, failure: Problem): Promise<Problem> {
    const found = inquiry && (await this.read(host, inquiry.probes).catch(() => undefined));
    return found ? inquiry.explain(found, failure) : failure;
  }

  private enqueue(host: string, probe: Probe<unknown>): Batch {
    const { text } = probe.script;
    const batch = this.batches.get(host) ?? this.open(host);
    if (!batch.positions.has(text)) batch.positions.set(text, batch.probes.push(probe) - 1);
    this.carried.set(host, (this.carried.get(host) ?? new Map<string, Batch>()).set(text, batch));
    return batch;
  }

  private async answer(host: string, name: string, probe: Probe<unknown>, since: number): Promise<unknown> {
    const last = this.carried.get(host)?.get(probe.script.text);
    const batch = last && last.round >= since ? last : this.enqueue(host, probe);
    const result = (await batch.results)[batch.positions.get(probe.script.text) ?? -1];
    // Silence must never be read as "absent": a step would then build over what is there.
    if (!result || result.code === 124)
      throw new KubebedError("failed", {
        code: "probe-timeout",
        host,
        what: `Cannot read the state of ${host}.`,
        cause: `the check "${name}" gave no answer in ${probeSeconds} s. A hung mount or a hung systemd does this.`,
        next: `kubebed ssh ${host}`,
      });
    const values = this.parsed.get(result) ?? new Map();
    this.parsed.set(result, values);
    if (!values.has(probe.parse)) values.set(probe.parse, probe.parse(result));
    return values.get(probe.parse);
  }

  private open(host: string): Batch {
    const shell = this.shell(host);
    const probes: Probe<unknown>[] = [];
    const { round } = this;
    const results = new Promise(setImmediate).then(() => {
      this.batches.delete(host);
      this.round = Math.max(this.round, round + 1);
      return ask(shell, probes, this.streams);
    });
    const batch = { probes, positions: new Map<string, number>(), results, round };
    this.batches.set(host, batch);
    return batch;
  }
}
