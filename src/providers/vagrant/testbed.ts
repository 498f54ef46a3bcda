import type { Machine } from "../../core/provider.js";
import type { HostSpec } from "../../core/spec.js";
import type { Vagrant } from "./command.js";
import type { Sighting } from "./sightings.js";

/** What differs between kubebed's Vagrantfile and a project's own. Names are inventory names, unless they say not. */
export interface Testbed {
  vagrant: Vagrant;
  /** False when it is certain, without asking Vagrant, that the machine does not exist. */
  mayExist(name: string): Promise<boolean>;
  /** Vagrant's name for a host's machine, given the names that the Vagrantfile defines. */
  vagrantName(name: string, defined: string[]): string;
  /** Brings the Vagrantfile in line with the inventory. Gives the hosts that need `vagrant up` even if they run. */
  prepare(names: string[]): Promise<string[]>;
  /** `vagrant up` has succeeded for these. */
  started(names: string[]): Promise<void>;
  /** The machines that are this cluster's, in the inventory or not. */
  owned(): string[];
  /** Where the machine's port 6443 is forwarded to, if anywhere. */
  forwardedApi(vagrantName: string, sighting: Sighting): Promise<number | undefined>;
  addresses(host: HostSpec, sighting?: Sighting): Pick<Machine, "nodeIps" | "api">;
}
