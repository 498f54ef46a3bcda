import { KubebedError } from "../core/problem.js";
import type { Machines, Provider, ProviderContext } from "../core/provider.js";

/** `provider: ssh`: the machines are somebody else's, so they are taken to be running and are never stopped. */
export function existingHosts({ spec }: ProviderContext): Provider {
  const find = async (): Promise<Machines> => ({
    machines: spec.hosts.map(({ name, ssh }) => ({ name, state: "running", ssh })),
  });
  const refuse = (verb: string) => async (): Promise<never> => {
    throw new KubebedError("input", {
      code: "not-our-machines",
      what: `Cannot ${verb} these machines.`,
      cause: "the provider is ssh, so kubebed did not create them. The command below removes only the cluster.",
      next: "kubebed reset",
    });
  };
  return { up: find, find, suspend: refuse("suspend"), resume: refuse("resume"), destroy: refuse("destroy") };
}
