import type { Problem } from "./problem.js";
import type { Script } from "./script.js";
import type { Result } from "./shell.js";
import type { Architecture } from "./spec.js";

/** A read-only question to a host. "Absent" is a value, not an error. */
export interface Probe<T> {
  script: Script;
  parse(result: Result): T;
  /** The inventory name of the host to ask; the step's own by default. */
  host?: string;
  /** The script neither exits nor changes its shell, so it can share one with others and spare a fork. */
  light?: boolean;
}

export type Probes<Found> = { [K in keyof Found]: Probe<Found[K]> };

/** Names a step. A step is a reference to itself. */
export interface Ref {
  id: string;
  /** The same host by default. */
  host?: string;
}

/** Asked every few seconds during a change or a wait. A problem ends it at once. */
export interface Watch<Found = unknown> {
  probes: Probes<Found>;
  /** `history` holds each answer since the wait began, oldest first, with the seconds that had passed by then. */
  verdict(history: readonly { seconds: number; found: Found }[]): Problem | undefined;
}

/** What the workstation may have at hand: a release's file with its digest or the URL of that, or images as an archive. */
export type Supply = { url: string; sha256: string } | { images: string[]; arch: Architecture };

export type Source = () => AsyncIterable<Uint8Array>;

/** Data that a script needs as a root-only file. It is fetched only when the change runs, and is never shown. */
export type Input =
  /** The output of a script on another host, such as a join token. */
  | { from: string; script: Script }
  /** A file on the workstation, or bytes that are made there. */
  | { upload: string | Source }
  | { content: string }
  /** Its variable is empty where the host must fetch that itself. */
  | { supply: Supply };

/** Asked once after a change has failed or a step is blocked, of any hosts, to find the cause. */
export interface Inquiry<Found = unknown> {
  probes: Probes<Found>;
  explain(found: Found, failure: Problem): Problem;
}

export interface Change {
  kind: "change";
  /** One short line in the imperative: "install iptables". */
  summary: string;
  /** A unified diff, or other lines that show what will differ. */
  diff?: string;
  script: Script;
  /** Each name becomes a shell variable that holds the path of the input's file. */
  inputs?: Record<string, Input>;
  /** Runs the script on this host instead of the step's own. */
  on?: string;
  timeoutSeconds?: number;
  /** As `Step.serial`, for a step of which only some changes must take turns. */
  serial?: string;
  watch?: Watch;
  /** Names the cause of a failure from the script's output, where its last lines would not. */
  explain?(output: string): Problem | undefined;
  inquiry?: Inquiry;
  /** Runs in its place once its script has ended with `fail`. */
  fallback?: Change;
  /** The names of the step's probes that can tell whether it worked. The others are then not asked again. */
  shownBy?: string[];
  /** What it means when the step still wants this change after the script has ended well. */
  unmet?: Pick<Problem, "cause" | "next">;
}

export interface Wait {
  kind: "wait";
  /** What is awaited: "the API server to answer". */
  summary: string;
  timeoutSeconds: number;
  /** Reported when the time runs out. */
  otherwise: Problem;
  watch?: Watch;
}

export type Decision =
  { kind: "ok"; warning?: Problem } | { kind: "blocked"; reason: Problem; inquiry?: Inquiry } | Change | Wait;

/** For a step that puts in force what earlier steps have written, and so is the first to learn that it is bad. */
export interface Probation {
  /** The key under which the step's risky changes take turns. */
  serial: string;
  /** Runs ahead of the step's change, and of each change of the steps in its `after`. */
  prepare: Script;
  /** Runs, once one of them has failed, on each host where the step did not succeed. It prints the files that it put back. */
  takeBack: Script;
}

export interface Step<Found = unknown> {
  /** Unique on a host, and stable between runs. */
  id: string;
  /** Steps whose changes can alter this step's answer. It starts when they have ended. */
  after?: Ref[];
  /** Steps that must end first, though they cannot alter this step's answer. A plan still decides it. */
  behind?: Ref[];
  /** Changes with the same key run on one host at a time, and none follows one that failed. */
  serial?: string;
  probation?: Probation;
  /** Runs beside the host's other steps: it waits only for `after` and `behind`, and only steps that name it wait for it. */
  overlap?: boolean;
  /** Runs on hosts outside `--limit` too, because the selected hosts would not work without it. */
  beyondLimit?: boolean;
  probes: Probes<Found>;
  /** Pure: no I/O, clock or randomness. After its change has run, it must answer `ok` or `wait`. */
  decide(found: Found): Decision;
}

/** Each host's steps, in the order that it runs them. */
export type Lanes = Map<string, Step[]>;
