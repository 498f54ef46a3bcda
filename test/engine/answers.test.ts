// Which answers a step may take from an earlier request.
import { expect, test } from "vitest";
import { light, ok, wait } from "../../src/core/decide.js";
import { lab, problem, read, setting, statuses } from "./fake.js";

const cheap = (id, placement) => ({ ...setting(id, placement), probes: { value: light(read(id)) } });
const looking = (id, key, placement = {}) => ({ id, ...placement, probes: { value: read(key) }, decide: () => ok });

test("light steps that follow a change share the request that checks it", async () => {
  const hosts = lab({ a: [cheap("x"), cheap("y"), cheap("z")] }, { done: ["a y", "a z"] });
  expect(statuses(await hosts.apply())).toEqual({ a: ["changed", "ok", "ok"] });
  expect(hosts.requests.slice(1)).toEqual([["a x", "a y", "a z"]]);
});

test("so do any number that are planned to be in order", async () => {
  const ids = [..."bcdefghijk"];
  const hosts = lab({ a: [cheap("x"), ...ids.map((id) => cheap(id))] }, { done: ids.map((id) => `a ${id}`) });
  await hosts.apply();
  expect(hosts.requests.slice(1)).toEqual([["x", ...ids].map((id) => `a ${id}`)]);
});

test("a probe that is not light is asked only in its turn, and once for the steps that share it", async () => {
  const hosts = lab({ a: [cheap("x"), looking("y", "nodes"), looking("z", "nodes")] });
  await hosts.apply();
  expect(hosts.requests.slice(1)).toEqual([["a x"], ["a nodes"]]);
});

test("nothing is asked ahead past a step that is planned to change", async () => {
  const hosts = lab({ a: [cheap("x"), cheap("y"), cheap("z")] }, { done: ["a z"] });
  await hosts.apply();
  expect(hosts.requests.slice(1)).toEqual([
    ["a x", "a y"],
    ["a y", "a z"],
  ]);
});

test("an answer from before a later change is asked for again", async () => {
  const jobs = { "a x": () => void hosts.state.delete("a y"), "a y": () => void hosts.state.delete("a z") };
  const hosts = lab({ a: [cheap("x"), cheap("y"), cheap("z")] }, { done: ["a y", "a z"], jobs });
  expect(statuses(await hosts.apply())).toEqual({ a: ["changed", "changed", "changed"] });
});

test("so is one from before another host's change that the step is behind", async () => {
  const jobs = { "b x": () => void hosts.state.delete("a y") };
  const lanes = { a: [cheap("x"), cheap("y", { behind: [{ id: "x", host: "b" }] })], b: [cheap("x")] };
  const hosts = lab(lanes, { done: ["a y"], jobs, hold: true });
  hosts.apply();
  await hosts.release();
  await hosts.release("a x");
  expect(hosts.requests.at(-1)).toEqual(["a x", "a y"]);
  expect(await hosts.release("b x")).toEqual(["a y"]);
});

test("and one from before a wait", async () => {
  const decide = ({ value }) => (value ? ok : wait("the API", 5, problem("late")));
  const waiting = { ...cheap("api"), decide };
  const hosts = lab({ a: [cheap("x"), waiting, cheap("y")] }, { done: ["a y"], hold: true });
  const applied = hosts.apply();
  await hosts.release();
  await hosts.release("a x");
  hosts.state.delete("a y");
  hosts.state.set("a api", "up");
  await expect.poll(() => hosts.release()).toEqual(["a y"]);
  await hosts.release("a y");
  expect(statuses(await applied)).toEqual({ a: ["changed", "ok", "changed"] });
});

test("a step that takes turns is probed in its turn", async () => {
  const jobs = { "a y": () => void hosts.state.set("b y", "done") };
  const lane = () => [cheap("x"), cheap("y", { serial: "etcd" })];
  const hosts = lab({ a: lane(), b: lane() }, { jobs });
  expect(statuses(await hosts.apply())).toEqual({ a: ["changed", "changed"], b: ["changed", "ok"] });
});

test.each([
  [undefined, ["a nodes", "a x"]],
  [["value"], ["a x"]],
])("after a change that is shown by %j, its step asks %j", async (shownBy, asked) => {
  const inner = setting("x", {}, { shownBy });
  const hosts = lab({ a: [{ ...inner, probes: { nodes: read("nodes"), ...inner.probes } }] });
  expect(statuses(await hosts.apply())).toEqual({ a: ["changed"] });
  expect(hosts.requests.slice(1)).toEqual([asked]);
});

test("the next step does not take an answer that such a change has left as it was", async () => {
  const inner = setting("x", {}, { shownBy: ["value"] });
  const hosts = lab({ a: [{ ...inner, probes: { nodes: read("nodes"), ...inner.probes } }, looking("y", "nodes")] });
  await hosts.apply();
  expect(hosts.requests.slice(1)).toEqual([["a x"], ["a nodes"]]);
});
