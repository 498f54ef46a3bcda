import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { junitXml } from "../../src/report/junit.js";
import { lacks } from "../cli/process.js";

const xpath = (xml, query) => execFileSync("xmllint", ["--xpath", query, "-"], { input: xml, encoding: "utf8" }).trim();
const step = (status) => ({ id: status, status, ms: 1500 });
const problem = { code: "c", what: 'a <b> & "c"', cause: "]]>", next: "n" };

describe.skipIf(lacks("xmllint"))("the JUnit report (needs xmllint)", () => {
  test.each([
    ["nothing to report", { ok: true }, "1 0 0"],
    ["a failure with no problem", { ok: false }, "1 1 0"],
    ["a warning", { ok: true, problems: [{ ...problem, severity: "warning" }] }, "1 0 0"],
    ["a plan", { ok: true, hosts: { w1: { steps: ["ok", "pending"].map(step) } } }, "2 0 1"],
    ["a failed check", { ok: false, failure: "findings", hosts: { w1: { steps: [step("pending")] } } }, "1 1 0"],
    [
      "a failed run",
      { ok: false, hosts: { w1: { steps: ["changed", "failed", "skipped"].map(step) } }, problems: [problem] },
      "4 2 1",
    ],
  ])("counts cases, failures and skips for %s", (_name, outcome, expected) => {
    const xml = junitXml("up", { hosts: {}, problems: [], ...outcome });
    expect(xpath(xml, "concat(count(//testcase), ' ', count(//failure), ' ', count(//skipped))")).toBe(expected);
    expect(xpath(xml, "concat(/*/@tests, ' ', /*/@failures, ' ', /*/@skipped)")).toBe(expected);
  });

  test("keeps markup as text", () => {
    const xml = junitXml("up", { ok: false, hosts: {}, problems: [problem] });
    expect(xpath(xml, "string(//failure/@message)")).toBe(problem.what);
  });

  test("is valid XML whatever the text", () => {
    const awkward = fc.constantFrom(..."<>&\"'\0\x1b\x0b\r\n\uFFFE\uFFFF", "\uD800", "]]>");
    const text = fc.string({ unit: fc.oneof(awkward, fc.string({ unit: "binary", maxLength: 2 })) });
    const valid = (host, words) => {
      const hosts = { [host]: { steps: [{ id: words, status: "failed", ms: 1, summary: words, diff: words }] } };
      const problems = [{ code: words, what: words, cause: words, next: words }];
      expect(xpath(junitXml("up", { ok: false, hosts, problems }), "count(//failure)")).toBe("2");
    };
    fc.assert(fc.property(text, text, valid), { seed: 7, numRuns: 50 });
  });
});
