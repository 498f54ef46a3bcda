import { expect, test } from "vitest";
import { retryEarlyPods } from "../../roles/proof/back-offs.js";
import { clusterOf } from "../fixtures.js";

const cluster = await clusterOf({});
const testPod = { metadata: { creationTimestamp: "2026-01-01T10:00:20Z" } };
const refusal = {
  message: "Error: services have not yet been read at least once, cannot construct envvars",
  source: { host: "cp1" },
  lastTimestamp: "2026-01-01T10:00:18Z",
};

test.each([
  ["has just refused a pod", {}, undefined, "change"],
  ["did so in an earlier run too", {}, "other", "change"],
  ["was restarted for it already", {}, cluster.runId, undefined],
  ["did so long ago", { lastTimestamp: "2026-01-01T10:00:00Z" }, undefined, undefined],
  ["is not the one that did", { source: { host: "w1" } }, undefined, undefined],
  ["has another complaint", { message: "Readiness probe failed" }, undefined, undefined],
])("a kubelet that %s", (_, event, retried, kind) => {
  const events = [{ ...refusal, ...event }];
  expect(retryEarlyPods(cluster.lead, cluster, { testPod, events, retried })?.kind).toBe(kind);
});
