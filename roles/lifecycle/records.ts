// What a command that spans several runs leaves on the hosts.
import { blocked, type CgroupDriver, fileText, kube, ok, type Problem, type Role, sh, step } from "kubebed";
import { erased } from "../refs.js";

/** On a node from before `migrate` first changes it until it works under the new driver, or the old one again. */
export interface Migration {
  version: 1;
  to: CgroupDriver;
  /** The files are changed, and the services were started again. */
  switched: boolean;
  /** Files that did not exist before, and so are not in the backup. */
  created: string[];
}

export const migrationPath = `${kube.stateFolder}/migration.json`;

/** On each control plane: the hosts that `remove` took out and that the inventory may still list. */
export interface Removals {
  version: 1;
  hosts: string[];
}

export const removalsPath = `${kube.stateFolder}/removed.json`;

export const removedHosts = (text: string | undefined): string[] =>
  kube.parseRecord<Removals>(text, removalsPath)?.hosts ?? [];

function stillListed(name: string): Problem {
  return {
    code: "host-removed",
    what: `The inventory still lists ${name}.`,
    cause: "kubebed remove took it out of the cluster, and up would put it back.",
    next: `Delete the line of ${name} from the inventory and run kubebed up. After that run, it can be added again.`,
  };
}

/** Holds `up` until the inventory has caught up with `remove`, then forgets the removal. */
export const removals: Role = (host, cluster) =>
  host.controlPlane
    ? [
        step({
          id: "preflight.removed",
          after: erased(host),
          probes: { text: fileText(removalsPath) },
          decide({ text }) {
            if (text === undefined) return ok;
            const listed = removedHosts(text).find(
              (name) => cluster.absent.includes(name) || cluster.hosts.some((other) => other.name === name),
            );
            return listed
              ? blocked(stillListed(listed))
              : {
                  kind: "change",
                  summary: `forget the removal of ${removedHosts(text).join(", ")}`,
                  script: sh`rm -f ${removalsPath}`,
                };
          },
        }),
      ]
    : [];
