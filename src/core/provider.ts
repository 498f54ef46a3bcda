import type { Emit } from "./events.js";
import type { Script } from "./script.js";
import type { SshTarget } from "./shell.js";
import type { ClusterSpec, Sources, Versions } from "./spec.js";

export interface Machine {
  /** The inventory name. */
  name: string;
  state: "running" | "suspended" | "stopped" | "absent";
  /** `power.cut` stopped it with `held`, and nothing has booted it since. */
  held?: boolean;
  /** Present while it runs. */
  ssh?: SshTarget;
  /** Addresses that the provider gave it on the nodes' shared network. */
  nodeIps?: string[];
  /** Where the workstation reaches this machine's port 6443, if not at its own address. */
  api?: { host: string; port: number };
  /** The workstation's port that leads to the registry add-on there, if the provider opens one itself. */
  registry?: number;
}

export interface Machines {
  /** One for each host of the spec, in its order. */
  machines: Machine[];
  /** Where these machines download from, when the provider serves that itself. */
  sources?: Partial<Sources>;
  versions?: Partial<Versions>;
  /** What `artifacts=auto` came to. With `upstream`, they get their downloads from the workstation's cache. */
  artifacts?: "upstream" | "packages";
  /** Entries of the cache whose files and images they get over SSH. */
  built?: string[];
}

/** A machine that exists, whether or not the inventory still has it. */
export interface Existing {
  /** The inventory name that it has or had. */
  name: string;
  /** What the user's own description of it calls it, where that is another name. */
  alias?: string;
}

export interface ProviderContext {
  spec: ClusterSpec;
  /** Absolute. It may not exist yet. */
  stateDir: string;
  emit: Emit;
  signal?: AbortSignal;
}

/** What shared code may know about a provider's machines. It never asks for the provider's name. */
export interface MachineTraits {
  /** kubebed described and created them, so they have no policy of the user's to respect. */
  ours: boolean;
  /** They come from an image that may hold an /etc/machine-id, which the user cannot mend. */
  mayShareMachineId: boolean;
  /** SSH reaches them over a network that is there only to manage them. */
  managementNetwork: boolean;
}

export interface Power {
  suspend(names: string[]): Promise<void>;
  resume(names: string[]): Promise<void>;
  /**
   * Stops a machine with no shutdown. The provider's `up` boots it again, with its disk and addresses. Until then,
   * `held` shows in its Machine.
   */
  cut?(name: string, held?: boolean): Promise<void>;
}

/**
 * The whole disks of all machines. A name is up to 63 letters, digits, dots, dashes and underscores, and starts with
 * a letter or digit. They go with the last machine.
 */
export interface Snapshots {
  /** `note` is the caller's own record, kept as it is. The snapshot appears whole or not at all, in place of any of that name. */
  save(name: string, note: string): Promise<void>;
  /** `note` is undefined where the record is damaged. */
  list(): Promise<{ name: string; note?: string }[]>;
  /**
   * Refuses a damaged snapshot, or one of other machines, before anything changes. The machines keep their
   * addresses and ports. The provider's `up` boots any that it leaves off, and finishes a restore that was cut off.
   */
  restore(name: string): Promise<void>;
  remove(name: string): Promise<void>;
}

/** Runs the roles that install, on one running machine, and says whether they ended well. */
export type Install = (name: string, machines: Machines) => Promise<boolean>;

/**
 * Owns machines, and stops where SSH begins. `names` are inventory names.
 * It leaves out the optional parts that it cannot do, and a command asks for one with `partOf`.
 */
export interface Provider {
  traits: MachineTraits;
  /** Creates, starts or resumes the named machines. Cheap when they all run. With `install`, new ones may start installed. */
  up(names: string[], install?: Install): Promise<Machines>;
  /** Changes nothing. */
  find(): Promise<Machines>;
  /** Refuses what `up` would refuse, and creates no machine. It gives the names of those that `up` would reboot. */
  check?(): Promise<string[]>;
  power?: Power;
  snapshots?: Snapshots;
  /** Runs a script with a stopped machine's own programs, on a read-only view of its disk, and gives its output. */
  readDisk?: (name: string, script: Script) => Promise<string>;
  /** What `destroy` could remove. It answers even when the record of the machines is lost. */
  existing?: () => Promise<Existing[]>;
  /** Removes the named machines, or with no list all. All else that the provider made goes with the last one. */
  destroy?: (names?: string[]) => Promise<void>;
}
