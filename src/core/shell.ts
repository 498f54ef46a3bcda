import type { Duplex } from "node:stream";
import type { Origin } from "./inventory.js";
import type { Script } from "./script.js";

/** How to log in to a host. What is absent comes from the user's SSH config, as with `ssh`. */
export interface SshTarget {
  /** The inventory name, for messages. */
  name: string;
  host: string;
  port?: number;
  user?: string;
  /** Absolute paths. */
  identityFiles?: string[];
  password?: string;
  becomePassword?: string;
  /** OpenSSH arguments, already split into words: `-o Name=value`, `-J`, `-F`, `-i` and so on. */
  sshArgs?: string[];
  /** Where each field was set, for messages. */
  origins?: Partial<
    Record<"host" | "port" | "user" | "identityFiles" | "password" | "becomePassword" | "sshArgs", Origin>
  >;
}

export interface Result {
  /** The script's exit code; 124 when its time ran out. */
  code: number;
  stdout: string;
  stderr: string;
}

export interface Streams {
  /** False drops it, which spares the host two processes. */
  stderr?: boolean;
  /** The request fails when a stream reaches this size. */
  mostBytes?: number;
}

export interface JobOptions {
  timeoutSeconds: number;
  /** Called with each line of stdout and stderr as it appears. */
  onLine?(line: string): void;
  /** Ends the job and its children; `job` then resolves with a code other than 0. */
  signal?: AbortSignal;
}

/** `orphan` is a run that is gone, but whose last script still runs. */
export type LeaseState = { held: true } | { held: false; holder: string; orphan: boolean };

/**
 * One shell on one host, root unless opened otherwise. Calls may overlap and are sent at once, without waiting for
 * earlier answers. Each rejects with an `unreachable` KubebedError when the connection is lost.
 *
 * Scripts run under bash in `/`, each in a subshell of its own, with no stdin, umask 022, `LC_ALL=C`, a full PATH and
 * no proxy variables. `$KUBEBED_USER` names the login user and `$KUBEBED_CONNECTION` is sshd's `SSH_CONNECTION`.
 * A script's text never reaches a command line.
 */
export interface Shell {
  /** Runs short read-only scripts in one round trip, without `set -e`. It writes nothing to the host. */
  request(scripts: readonly Script[], timeoutSeconds?: number, streams?: Streams): Promise<Result[]>;
  /**
   * Runs a script in the background under `set -euo pipefail`. It outlives a lost connection, and holds off the next
   * run's lock until it ends. `stdout` has both streams, in order.
   */
  job(script: Script, options: JobOptions): Promise<Result>;
  /** Sends bytes to a file that only this shell's user can read, and gives its path. It goes when the shell ends. */
  upload(content: Uint8Array | AsyncIterable<Uint8Array>): Promise<string>;
  /**
   * A TCP connection made from the host, which ends with the shell at the latest. It rejects with `forwarding-forbidden`
   * when sshd allows none, and with `dial-failed` when nothing answers there.
   */
  dial(host: string, port: number): Promise<Duplex>;
  /** Takes the host's run lock, without waiting. `holder` is what another run is told. */
  lease(holder: string): Promise<LeaseState>;
  release(): Promise<void>;
  /** The target as it was really reached, after the SSH config was applied. */
  readonly reached: { host: string; port: number; user: string; identityFile?: string; jumped: boolean };
  close(): Promise<void>;
}
