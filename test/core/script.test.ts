import { spawnSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { fail, reportedFailure } from "../../src/core/decide.js";
import { lines, sh } from "../../src/core/script.js";
import { compareVersions } from "../../src/core/version.js";
import { hostile, seeded } from "../hostile.js";
import { machine } from "../steps/machine.js";

const bash = ({ text }) => spawnSync("bash", ["-c", text], { cwd: machine().folder, encoding: "utf8" });

test("any string is one word, also in an array, a nested script or a script that is itself quoted", () => {
  const words = ["", ...fc.sample(hostile, seeded(300))];
  const print = sh`printf '%s\0' ${words}`;
  for (const script of [print, sh`{ ${print}; }`, sh`bash -c ${print.text}`])
    expect(bash(script).stdout.split("\0").slice(0, -1)).toEqual(words);
});

test("backslashes and escaped expansions reach the shell as typed", () => {
  expect(bash(sh`x=abc; printf '%s\t%s' "\${x#a}" ${7}`).stdout).toBe("bc\t7");
});

test("a NUL, which no shell word can hold, is refused", () => {
  expect(() => sh`echo ${"a\0b"}`).toThrow(/NUL/);
});

test("lines leaves out what is conditional, and is never an empty script", () => {
  expect(lines(sh`a`, false, undefined, [sh`b`, sh`c`]).text).toBe("a\nb\nc");
  expect(lines(false, []).text).toBe(":");
});

test("fail ends a script with a problem that can be read back", () => {
  const problem = { code: "odd", what: "It's 100% $broken.", next: "a \\n b" };
  const { status, stdout } = bash(sh`printf noise; n=3; ${fail({ ...problem, cause: sh`"got $n"` })}; echo on`);
  expect([status, reportedFailure(stdout)]).toEqual([1, { ...problem, cause: "got 3" }]);
});

test.each([
  ["1.9.0", "1.10.0", -1],
  ["v1.7.24~ds1", "1.7.24", 0],
  ["1.31", "1.31.0", 0],
  ["2.0.0", "1.99.99", 1],
])("the version %s against %s is %i", (a, b, order) => {
  expect(Math.sign(compareVersions(a, b))).toBe(order);
});
