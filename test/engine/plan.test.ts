import { expect, test } from "vitest";
import { blocked, check, ok, on } from "../../src/core/decide.js";
import { KubebedError } from "../../src/core/problem.js";
import { lab, problem, read, setting, statuses } from "./fake.js";

const asking = (id, probes) => ({ id, probes, decide: () => ok });

test("a plan costs one request a host, with duplicates merged, and runs no job", async () => {
  const hosts = lab({
    a: [setting("x"), setting("y"), asking("again", { same: read("x") })],
    b: [setting("z"), asking("remote", { there: on({ name: "a" }, read("y")) })],
  });
  await hosts.plan();
  expect(hosts.requests).toEqual([["a x", "a y"], ["b z"]]);
  expect(hosts.started).toEqual([]);
});

test("applying to hosts that need nothing costs no more than the plan", async () => {
  const lanes = { a: [setting("x"), setting("y", { after: [{ id: "x" }], serial: "one" })] };
  const hosts = lab(lanes, { done: ["a x", "a y"] });
  expect(await hosts.apply()).toMatchObject({ ok: true, changed: 0 });
  expect(hosts.requests).toHaveLength(1);
});

test("a step after a pending one depends, and one that is only behind it is decided", async () => {
  const outcome = await lab(
    {
      a: [setting("x"), setting("y", { after: [{ id: "x" }] }), setting("next")],
      b: [setting("z", { after: [{ id: "y", host: "a" }] }), setting("w", { behind: [{ id: "x", host: "a" }] })],
    },
    { done: ["a y", "a next"] },
  ).plan();
  expect(statuses(outcome)).toEqual({ a: ["pending", "depends", "ok"], b: ["depends", "pending"] });
  expect(outcome.changed).toBe(2);
  expect(outcome.hosts.a.steps[0]).toMatchObject({ summary: "set x", diff: "+ x" });
});

test.each([[[]], [["a x"]], [["a x", "a y"]], [["a y", "a z"]]])(
  "an unbuilt host gets the same plan, and no probe whose answer would be dropped: %j",
  async (done) => {
    const lanes = {
      a: [setting("x"), setting("y", { after: [{ id: "x" }] }), setting("z", { after: [{ id: "y" }] }), setting("w")],
    };
    const [eager, lazy] = [lab(lanes, { done }), lab(lanes, { done, unbuilt: ["a"] })];
    const outcome = await lazy.plan();
    expect(statuses(outcome)).toEqual(statuses(await eager.plan()));
    expect(lazy.requests[0]).toEqual(["a x", "a w"]);
    const decided = outcome.hosts.a.steps.filter(({ status }) => status !== "depends");
    expect(lazy.requests.flat().sort()).toEqual(decided.map(({ id }) => `a ${id}`).sort());
  },
);

test("a probe of an unknown host is refused before any change, even where it is not asked yet", async () => {
  const late = { ...asking("y", { there: on({ name: "c" }, read("x")) }), after: [{ id: "x" }] };
  const hosts = lab({ a: [setting("x"), late] }, { unbuilt: ["a"] });
  await expect(hosts.apply()).rejects.toMatchObject({ kind: "input" });
  expect(hosts.started).toEqual([]);
});

test("a blocked step on one host keeps every host unchanged", async () => {
  const hosts = lab({ a: [setting("x")], b: [setting("y"), check("room", problem("no-room"))] });
  const outcome = await hosts.apply();
  expect(hosts.started).toEqual([]);
  expect(outcome).toMatchObject({ ok: false, failure: "blocked", changed: 0 });
  expect(outcome.problems).toMatchObject([{ code: "no-room", host: "b" }]);
  expect(statuses(outcome)).toEqual({ a: ["skipped"], b: ["skipped", "blocked"] });
});

test("a refusal that an earlier change may lift does not block the plan", async () => {
  const needy = {
    id: "needy",
    after: [{ id: "x" }],
    probes: { x: read("x") },
    decide: ({ x }) => (x ? ok : blocked(problem("no-x"))),
  };
  expect(statuses(await lab({ a: [setting("x"), needy] }).apply())).toEqual({ a: ["changed", "ok"] });
});

test("a decide that throws an explained error is blocked, and any other error is a bug", async () => {
  const throwing = (error) => ({
    id: "x",
    probes: {},
    decide() {
      throw error;
    },
  });
  const explained = await lab({ a: [throwing(new KubebedError("blocked", problem("newer-format")))] }).plan();
  expect(explained.problems).toMatchObject([{ code: "newer-format", host: "a" }]);
  await expect(lab({ a: [throwing(new TypeError("bug"))] }).plan()).rejects.toThrow(TypeError);
});

test.each(["plan", "apply"])("%s gives a warning once, with its host, and still succeeds", async (verb) => {
  const hosts = lab({ a: [check("clock", { ...problem("late"), severity: "warning" })] });
  expect((await hosts[verb]()).ok).toBe(true);
  expect(hosts.events.filter(({ type }) => type === "warning")).toMatchObject([
    { problem: { code: "late", host: "a" } },
  ]);
});

test("a probe that timed out is never read as absent", async () => {
  const hosts = lab({ a: [setting("x")] }, { reads: { "a x": () => ({ code: 124 }) } });
  await expect(hosts.apply()).rejects.toMatchObject({ problems: [{ code: "probe-timeout", host: "a" }] });
  expect(hosts.started).toEqual([]);
});

test.each([
  ["an unknown step", { a: [setting("x", { after: [{ id: "typo" }] })] }, "typo on a"],
  ["an unknown host", { a: [setting("x", { behind: [{ id: "x", host: "c" }] })] }, "x on c"],
  ["a probe of an unknown host", { a: [asking("x", { there: on({ name: "c" }, read("x")) })] }, "the host c"],
  ["one id twice", { a: [setting("x"), setting("x")] }, "have the id x"],
  [
    "a reference against the order of a lane",
    { a: [setting("x", { after: [{ id: "y" }] }), setting("y")] },
    "x on a waits for y on a waits for x on a",
  ],
  [
    "a circle over two hosts",
    {
      a: [setting("x", { after: [{ id: "y", host: "b" }] })],
      b: [setting("y", { behind: [{ id: "x", host: "a" }] })],
    },
    "x on a waits for y on b waits for x on a",
  ],
])("%s is bad input, and nothing runs", async (_, lanes, words) => {
  const hosts = lab(lanes);
  await expect(hosts.apply()).rejects.toMatchObject({ kind: "input", message: expect.stringContaining(words) });
  expect(hosts.started).toEqual([]);
});
