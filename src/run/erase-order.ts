// An erase that was cut off is finished by a later run, but only on the nodes that it began on.
import { createHash } from "node:crypto";
import {
  caPath,
  type EraseOrder,
  eraseOrderPath,
  type NodeState,
  nodeState,
  parseRecord,
  recordedCaPath,
} from "../cluster/marker.js";
import { output, parsed } from "../core/decide.js";
import { sh } from "../core/script.js";
import type { Probe } from "../core/step.js";
import { namesOf } from "../core/words.js";
import type { Reader } from "../engine/reader.js";
import { fileText } from "../steps/write.js";

interface Holder {
  name: string;
  state: NodeState;
  order?: EraseOrder;
}

const digest = (text: string): string => createHash("sha256").update(text).digest("hex");

/** A wipe takes kubebed's copy of the CA last. */
const clusterOn = ({ ca, recordedCa }: NodeState): string => digest(ca || recordedCa);

export const orderFor = (hosts: Holder[]): EraseOrder => ({
  version: 1,
  hosts: Object.fromEntries(hosts.map(({ name, state }) => [name, clusterOn(state)])),
});

/** Seconds since the newest of these files was written, so that hosts with different clocks compare. NaN with none. */
const age = (...paths: string[]): Probe<number> =>
  parsed(
    output(sh`at=$(stat -c %Y ${paths} 2>/dev/null | sort -n | tail -n 1); [[ $at ]] && echo $((EPOCHSECONDS - at))`),
    Number.parseFloat,
  );

/** A control plane's CA may have been copied with its time, but kubebed's copy dates from the join. */
const ages = { order: age(eraseOrderPath), node: age(recordedCaPath, caPath) };

function isMeant({ name, state }: Holder, order: EraseOrder, isOwn: boolean): boolean {
  if (!isOwn) return state.ca !== "" && order.hosts[name] === clusterOn(state);
  const isAlmostErased = state.paths.length === 0 && state.recordedCa === "";
  // Its own order may know it by another name.
  return isAlmostErased || Object.values(order.hosts).includes(clusterOn(state));
}

/** By the host's own order. */
export async function isToBeErased(reader: Reader, name: string): Promise<boolean> {
  const { text } = await reader.read(name, { text: fileText(eraseOrderPath) });
  if (text === undefined) return false;
  const { state } = await reader.read(name, { state: nodeState });
  const order = parseRecord<EraseOrder>(text, eraseOrderPath, { hosts: {} });
  return (await stillToErase(reader, [{ name, state, order }])).length > 0;
}

/** The CA tells a later cluster from the one that was meant, and the times tell a node that has since joined that one anew. */
export async function stillToErase(reader: Reader, hosts: Holder[]): Promise<string[]> {
  if (!hosts.some(({ order }) => order)) return [];
  const timed = await Promise.all(hosts.map(async (host) => ({ ...host, ages: await reader.read(host.name, ages) })));
  const condemned = timed.filter((host) =>
    timed.some((holder) => {
      const joinedSince = host.ages.node < holder.ages.order - 1;
      return holder.order && isMeant(host, holder.order, holder === host) && !joinedSince;
    }),
  );
  return namesOf(condemned);
}
