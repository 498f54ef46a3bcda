import type { Problem } from "./problem.js";

/** Where the user wrote something. `file` is a path as typed, or `-e` for the command line. */
export interface Origin {
  file: string;
  line?: number;
}

export function describeOrigin({ file, line }: Origin): string {
  return line === undefined ? file : `${file}:${line}`;
}

export interface Variable {
  /** Typed as Ansible types it, with Vault values decrypted and Jinja left as text. */
  value: unknown;
  /** A scalar as it was typed, without quotes: `1.30` where `value` is 1.3. */
  text?: string;
  /** It came from Vault, whole or in part, so no message may show it. */
  secret?: boolean;
  /** It holds Vault data that could not be opened. Only reading such a variable is an error. */
  locked?: Problem;
  /** It is tagged `!unsafe`: braces in it are text, not Jinja. */
  unsafe?: boolean;
  /** It came from `-e`. */
  extra?: boolean;
  origin: Origin;
}

export interface InventoryHost {
  name: string;
  /** Every group that holds the host, directly or through children, `all` included. */
  groups: string[];
  /** Merged by Ansible's precedence, extra variables included; the weakest source comes first. */
  vars: ReadonlyMap<string, Variable>;
  origin: Origin;
}

/** An Ansible inventory, read but not yet understood as a cluster. */
export interface Inventory {
  /** In the order of first appearance. */
  hosts: ReadonlyMap<string, InventoryHost>;
  /** Each group's hosts, those of its descendants included. */
  groups: ReadonlyMap<string, string[]>;
  /** Absolute folder of the first source. */
  directory: string;
  warnings: Problem[];
}
