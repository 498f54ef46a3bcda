// The built command, and the bytecode that it keeps beside itself.
import { spawnSync } from "node:child_process";
import { chmodSync, cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { cli } from "./bed.js";

function installed() {
  const folder = mkdtempSync(join(tmpdir(), "kubebed-start-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const dist = join(folder, "dist");
  cpSync(dirname(cli), dist, { recursive: true, filter: (path) => !/\.cache$|\/types$/.test(path) });
  cpSync(join(dirname(cli), "../package.json"), join(folder, "package.json"));
  const run = (args, options = {}) => {
    const words = [join(dist, "kubebed.cjs"), ...args];
    const { status, stdout, stderr } = spawnSync(process.execPath, words, {
      cwd: folder,
      encoding: "utf8",
      ...options,
    });
    return { status, stdout, stderr };
  };
  const caches = () => readdirSync(dist).flatMap((name) => (name.endsWith(".cache") ? join(dist, name) : []));
  return { folder, dist, run, caches };
}

const command = ["completion", "bash"];

test("a command that ends well leaves its bytecode, which the next run uses", () => {
  const { run, caches } = installed();
  expect(run(["completion", "no-shell"]).status).toBe(2);
  expect(caches()).toEqual([]);
  const first = run(command);
  expect(first).toMatchObject({ status: 0, stdout: expect.stringContaining("snapshot"), stderr: "" });
  const [cache] = caches();
  const { ino } = statSync(cache);
  expect(run(command)).toEqual(first);
  expect([caches(), statSync(cache).ino]).toEqual([[cache], ino]);
});

test.each([
  ["empty", () => ""],
  ["cut off", (whole) => whole.subarray(0, whole.length >> 1)],
  ["of another Node", (whole) => whole.fill(7, 4, 8)],
])("bytecode that is %s is replaced", (_, spoil) => {
  const { run, caches } = installed();
  const first = run(command);
  const [cache] = caches();
  writeFileSync(cache, spoil(readFileSync(cache)));
  const { ino } = statSync(cache);
  expect(run(command)).toEqual(first);
  expect(statSync(cache).ino).not.toBe(ino);
});

test("it runs from a folder that its user cannot write", () => {
  const { folder, dist, run, caches } = installed();
  chmodSync(folder, 0o755);
  chmodSync(dist, 0o555);
  const asNobody = process.getuid() === 0 && { uid: 65534, gid: 65534 };
  const ran = run(command, asNobody);
  chmodSync(dist, 0o755);
  expect(ran).toMatchObject({ status: 0, stdout: expect.stringContaining("snapshot"), stderr: "" });
  expect(caches()).toEqual([]);
});

test("help needs no more than its own bundle, and a wrong line beside it is still explained", () => {
  const { dist, run } = installed();
  expect(run(["up", "--limit", "--help", "--frsh"])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("--fresh"),
  });
  rmSync(join(dist, "program.cjs"));
  expect(run(["up", "--help"])).toMatchObject({ status: 0, stdout: expect.stringContaining("--fresh") });
  expect(run(["--version"])).toMatchObject({ status: 0, stdout: expect.stringMatching(/^\d+\.\d+\.\d+\n$/) });
});
