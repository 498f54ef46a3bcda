import type { RunEvent } from "../../../src/core/events.js";
import { inventoryFromText } from "../../../src/inventory/load.js";
import { clusterSpec } from "../../../src/settings/cluster.js";

/** A provider's context for a sandbox whose first host is the control plane. A host may carry INI variables. */
export async function contextFor(stateDir: string, hosts: string[], variables: Record<string, unknown> = {}) {
  const [first, ...workers] = hosts;
  const text = `[controlplane]\n${first}\n[workers]\n${workers.join("\n")}\n`;
  const extraVars = [JSON.stringify({ provider: "sandbox", artifacts: "packages", ...variables })];
  const { spec } = await clusterSpec(await inventoryFromText(text, "test", { extraVars }));
  const events: RunEvent[] = [];
  return { spec, stateDir, events, emit: (event: RunEvent) => void events.push(event) };
}
