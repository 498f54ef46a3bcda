import { expect, test } from "vitest";
import { listInventory } from "../../src/inventory/dump.js";
import { optionsFor, read, refusal } from "./fixtures.js";

test.each([
  ["h.ini:2", "word 3", "[a]\nh ansible_password=two hunter2"],
  ["h.ini:1", "never closed", "h ansible_password='hunter2"],
  ["h.ini:2", "starts with a variable", "[a]\nansible_password=hunter2"],
  ["h.ini:2", "not name=value", "[all:vars]\nansible_password hunter2"],
  ["h.ini:2", "not a group's name", "[a:children]\nh ansible_password=hunter2"],
  ["h.ini:3", "wrokers, which is never defined", "[workers]\n[a:children]\nwrokers"],
  ["h.ini:1", "never defined", "[a:vars]\nx=1"],
  ["h.ini:4", "a > b > a", "[a:children]\nb\n[b:children]\na"],
  ["h.ini:1", ":var does not exist", "[a:var]"],
  ["h.ini:1", "malformed", "[my group]"],
  ["h.ini:1", "never closed", "[workers\nw1"],
  ["h.ini:1", "same width", "w[01:100]"],
  ["h.ini:1", "step of 0", "w[1:3:0]"],
  ["h.ini:1", "do not hold a range", "w[1-3]"],
  ["h.ini:1", "looks like YAML", "all:\n  hosts:"],
  ["h.ini:2", "not a number", "[all:vars]\nansible_group_priority=high"],
  ["h.ini:2", "not UTF-8", Buffer.from("[a]\nh site=Orléans", "latin1")],
  ["h.ini:1", "not UTF-8", Buffer.from("\ufeff[a]\nh", "utf16le")],
  ["h.ini:1", "not UTF-8", Buffer.from("[a]\nh", "utf16le")],
  ["h.yml:3", "{{", "all:\n  vars:\n    a: {{ hunter2 }}"],
  ["h.yml:3", "{{", "all:\n  vars:\n    a: {{ b }}/hunter2"],
  ["h.yml:3", "tab", "all:\n  vars:\n\ta: hunter2"],
  ["h.yml:3", "anchor", "all:\n  vars:\n    a: *hunter2"],
  ["h.yml:3", "anchor", "all:\n  vars: &v\n    a: *v"],
  ["h.yml:3", "starts with !", "all:\n  vars:\n    a: !hunter2"],
  ["h.yml:3", "reserves", "all:\n  vars:\n    a: @hunter2"],
  ["h.yml:3", "closing quote", 'all:\n  vars:\n    a: "hunter2\n'],
  ["h.yml:2", "not a list", "all:\n  hosts:\n    - a"],
  ["h.yml:2", "not text", "all:\n  hosts:\n    a\n    b"],
  ["h.yml:3", "must be a map", "all:\n  hosts:\n    a: ansible_password=hunter2"],
  ["h.yml:2", "second YAML document", "all:\n---\nb:"],
  ["h.yml:1", "plugin", "plugin: amazon.aws.aws_ec2"],
  ["h.yml:1", "Markdown", "```yaml\nall:\n```"],
  ["h.toml:1", "TOML", "a = hunter2"],
  ["cloud", "exit code 3: no login", "#!/bin/sh\necho no login >&2; exit 3"],
  ["cloud", "not a JSON object", "#!/bin/sh\necho hunter2"],
  ["cloud", "did not start", "#!/bin/sh\r\necho {}\r\n"],
])("a mistake at %s is explained with “%s”, and no value is quoted", async (place, cause, content) => {
  const problem = await refusal(read({ [place.split(":")[0]]: content }));
  expect(problem.what).toBe(`Cannot read ${place}.`);
  expect(problem.cause).toContain(cause);
  expect(problem.message).not.toContain("hunter2");
});

test.each([
  [{ sources: ["absent.ini"] }, "absent.ini", "no such file"],
  [{ extraVars: ["@absent.yml"] }, "absent.yml", "no such file"],
  [{ extraVars: ["@."] }, ".", "folder"],
  [{ vaultPasswordFiles: ["absent"] }, "absent", "no such file"],
  [{ extraVars: ["a=1 hunter2"] }, "-e", "word 2"],
  [{ extraVars: ["a='hunter2"] }, "-e", "never closed"],
  [{ extraVars: ["[1]"] }, "-e:1", "must be a map"],
])("the option %j is refused", async (options, place, cause) => {
  const problem = await refusal(read({ hosts: "h" }, options));
  expect(problem).toMatchObject({ what: `Cannot read ${place}.`, cause: expect.stringContaining(cause) });
  expect(problem.message).not.toContain("hunter2");
});

const lines = (count: number, line: (i: number) => string) =>
  Array.from({ length: count }, (_, i) => line(i)).join("\n");

test.each(
  [
    ["50,000 hosts", "h.ini", "w[0:9999]-[0:9999]-[0:9999]"],
    ["50,000 hosts", "h.ini", "a[1:30000]\nb[1:30000]"],
    ["50,000 groups", "h.ini", lines(50_001, (i) => `[g${i}]`)],
    ["host entries", "h.ini", lines(1000, () => "w[1:1000]")],
    ["memberships", "h.ini", `[g]\nw[1:10000]\n${lines(600, (i) => `[p${i}:children]\ng`)}`],
    ["host name", "h.ini", "w".repeat(1001)],
    ["INI line", "h.ini", `h a="${"x".repeat(1e6)}"`],
    ["comma-separated", "h.yml", `a: [${"1,".repeat(1e6)}]`],
    ["bytes", "h.ini", "#".repeat(17 * 2 ** 20)],
    ["nesting", "h.ini", `h a=${"[".repeat(900)}`],
    ["nesting", "h.ini", `${lines(20_000, (i) => `[g${i}:children]\ng${i + 1}`)}\n[g20000]`],
    ["nesting", "h.yml", `a: ${"[".repeat(1e6)}`],
    ["nesting", "h.yml", `a0: &a0 []\n${lines(200, (i) => `a${i + 1}: &a${i + 1} [*a${i}]`)}`],
    ["aliases", "h.yml", `a0: &a0 x\n${lines(40, (i) => `a${i + 1}: &a${i + 1} [*a${i}, *a${i}]`)}`],
    ["listing", "h.ini", `w[1:10000]\n[all:vars]\n${lines(600, (i) => `v${i}=1`)}`],
  ].map(([limit, file, content]) => ({ limit, file, content })),
)("the limit on $limit holds in $file", async ({ limit, file, content }) => {
  const problem = await refusal(listInventory(optionsFor({ [file]: content })));
  expect(problem).toMatchObject({ code: "inventory-limit", cause: expect.stringContaining(limit) });
});

test("10,000 hosts may share one anchor and many variables", async () => {
  const inventory = await read({
    "h.yml": `all:\n  hosts:\n    first: &shared {a: 1}\n${lines(9999, (i) => `    w${i}: *shared`)}`,
    "group_vars/all.yml": lines(2000, (i) => `v${i}: ${i}`),
  });
  expect(inventory.hosts.size).toBe(10_000);
  expect(inventory.hosts.get("w9998").vars.size).toBe(2001);
});
