// Nothing of the cluster's own restarts in a loop.

import { ok, step, wait } from "../../src/core/decide.js";
import type { Cluster, Host } from "../../src/core/host.js";
import type { Ref, Step } from "../../src/core/step.js";
import { exitProblem, shaky } from "../../src/diagnose/dying.js";
import { lives } from "../../src/diagnose/lives.js";
import { isLead, symptoms } from "../common/refs.js";

/** Waits until all that died young has outlived that, or has died again. `servicesOnly` leaves out the pods. */
export const steady = (host: Host, cluster: Cluster, after: Ref[], { servicesOnly = false } = {}): Step =>
  step({
    id: "proof.steady",
    after,
    beyondLimit: isLead(host, cluster),
    probes: { found: lives },
    decide({ found }) {
      const [first] = shaky(found).filter(({ pod }) => !servicesOnly || !pod);
      return first ? wait(`${first.name} to stay up`, 120, exitProblem(first), symptoms(host, cluster)) : ok;
    },
  });
