import { expect, test } from "vitest";
import { graphInventory } from "../../src/inventory/dump.js";
import { inventoryFromText } from "../../src/inventory/load.js";
import { matchHosts } from "../../src/inventory/pattern.js";
import { folder, optionsFor, refusal } from "./fixtures.js";

const inventory = await inventoryFromText("[cp]\ncp1\n[workers]\nw[1:3]\n[gpu]\nw2\n2001:db8::1\n[empty]", "hosts");

test.each([
  ["cp:workers", "cp1 w1 w2 w3"],
  ["w3, cp", "w3 cp1"],
  ["!w2:workers", "w1 w3"],
  ["&gpu,workers", "w2"],
  ["!workers:!gpu", "cp1"],
  ["w?", "w1 w2 w3"],
  ["w[!2]", "w1 w3"],
  ["~(?i)W[12]", "w1 w2"],
  ["workers[0]", "w1"],
  ["workers[-1]", "w3"],
  ["workers[0:1]:cp", "w1 w2 cp1"],
  ["workers[1:]", "w2 w3"],
  ["2001:db8::1", "2001:db8::1"],
  ["@retry", "w3 cp1"],
])("%s selects %s", async (pattern, names) => {
  const cwd = folder({ retry: "\ufeffw3\r\n\r\ncp1\r\n" });
  expect(await matchHosts(inventory, pattern, cwd)).toEqual({ names: names.split(" "), warnings: [] });
});

test("a term that matches nothing warns, with the nearest name", async () => {
  const { names, warnings } = await matchHosts(inventory, "cp,wrokers");
  expect(names).toEqual(["cp1"]);
  expect(warnings).toMatchObject([{ severity: "warning", cause: expect.stringContaining("Did you mean workers?") }]);
});

test.each([
  ["absent", "pattern-empty"],
  ["empty", "pattern-empty"],
  ["cp:!cp1", "pattern-empty"],
  ["workers[7]", "pattern-empty"],
  ["", "pattern-empty"],
  ["~(", "pattern-invalid"],
  ["@absent", "file-missing"],
])("%j is refused as %s", async (pattern, code) => {
  expect((await refusal(matchHosts(inventory, pattern, folder({})))).code).toBe(code);
});

test("the graph shows groups under their parents, with the selected hosts", async () => {
  const { text } = await graphInventory(optionsFor({ hosts: "[a:children]\nb\n[b]\nw[1:2]" }, { limit: "w2" }));
  expect(text).toBe("@all:\n  |--@ungrouped:\n  |--@a:\n  |  |--@b:\n  |  |  |--w2");
});
