// kubebed as a user gets it: installed outside the checkout, and used as the README and the manual say.
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, expect, test } from "vitest";
import { $ } from "zx";
import { full, repairs } from "./bed.js";
import { artifacts } from "./sandbox-tools.js";

const root = fileURLToPath(new URL("../..", import.meta.url));
const scratch = realpathSync(mkdtempSync(join(tmpdir(), "kubebed-package-")));
const clone = join(scratch, "clone");
const used: string[][] = [];

// npm's own variables would make the inner npm act on this checkout.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(?!config_(cache|registry|userconfig))/i.test(name)),
);
const inside = (cwd) => $({ cwd, env, quiet: true, timeout: "10m", stdio: ["ignore", "pipe", "pipe"] });

beforeAll(async () => {
  const tracked = (await inside(root)`git ls-files -z --cached --others --exclude-standard`).stdout.split("\0");
  for (const path of tracked.filter((path) => path && existsSync(join(root, path))))
    cpSync(join(root, path), join(clone, path));
  await inside(
    clone,
  )`git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm copy`;
});

afterAll(async () => {
  for (const [folder, program] of used) await inside(folder)`node ${program} destroy --yes`.nothrow();
  rmSync(scratch, { recursive: true, force: true });
});

async function install(name, source) {
  const folder = join(scratch, name);
  mkdirSync(folder);
  writeFileSync(join(folder, "package.json"), '{"type": "module"}');
  await inside(folder)`npm install --prefer-offline ${source}`;
  used.push([folder, "node_modules/kubebed/dist/kubebed.cjs"]);
  return folder;
}

const json = async (folder, ...args) =>
  JSON.parse((await inside(folder)`node_modules/.bin/kubebed --json ${args}`).stdout);

test("npm start in a fresh clone gives a cluster that the README's commands can use", async () => {
  used.push([clone, "dist/kubebed.cjs"]);
  const { stdout } = await inside(clone)`npm start -- -e artifacts=${artifacts}`;
  expect(stdout).toMatch(
    /The cluster works: 2 nodes[\s\S]*\nNext: kubectl --kubeconfig .kubebed\/kubebed\/kubeconfig get nodes\n$/,
  );
  expect((await inside(clone)`npx kubebed ssh cp1 -- kubectl get nodes`).stdout).toMatch(/cp1 +Ready[\s\S]*w1 +Ready/);
  await inside(clone)`npx kubebed destroy --yes`;
  expect((await inside(clone)`git status --porcelain`).stdout).toBe("");
});

test("from a tarball, the API builds a cluster with the manual's role, which is then idempotent", async () => {
  const tarball = (await inside(clone)`npm pack --silent`).lines().at(-1);
  const folder = await install("from-tarball", join(clone, tarball));
  const role = /```ts\n(\/\/ motd-role\.ts\n[\s\S]*?)```/.exec(
    readFileSync(join(root, "docs/guides/roles.md"), "utf8"),
  )[1];
  writeFileSync(join(folder, "motd-role.ts"), role);
  writeFileSync(
    join(folder, "hosts.ini"),
    `[controlplane]\ncp1\n[all:vars]\nprovider=sandbox\nartifacts=${artifacts}\nextra_roles=motd-role.ts\n`,
  );
  writeFileSync(
    join(folder, "setup.js"),
    'import { up } from "kubebed"; console.log(JSON.stringify(await up({ inventory: ["hosts.ini"] })));',
  );

  const built = JSON.parse((await inside(folder)`node setup.js`).stdout);
  expect(repairs(built).join(" ")).toMatch(/file:.*manifest:/);
  expect(existsSync(built.outputs.kubeconfig)).toBe(true);
  expect(await json(folder, "up")).toMatchObject({ ok: true, changed: 0 });
  expect(await json(folder, "role", "motd-role.ts")).toMatchObject({ ok: true, changed: 0 });

  const asRoot = (script) => inside(folder)`node_modules/.bin/kubebed ssh cp1 -- sudo bash -ec ${script}`;
  await asRoot("ln -sf /dev/null /etc/systemd/system/motd-server.service; systemctl daemon-reload");
  expect(JSON.stringify(await json(folder, "role", "motd-role.ts"))).toContain("unmask motd-server.service");
  const unmasked = await asRoot("stat -c %F /dev/null; systemctl show -P LoadState motd-server");
  expect(unmasked.lines()).toEqual(["character special file", "loaded"]);

  const mirrored = await inside(folder)`node_modules/.bin/kubebed mirror --no-serve --dir mirror`;
  expect(mirrored.stdout).toMatch(/^kubernetes_download_url: http:\/\/127\.0\.0\.1:\d+/m);

  await inside(folder)`node --input-type=module -e ${'import { destroy } from "kubebed"; await destroy();'}`;
  expect((await json(folder, "status")).hosts.cp1.machine).toBe("absent");
});

test.runIf(full)("from a git URL, the program is built on install", async () => {
  const folder = await install("from-git", `git+file://${clone}`);
  const outcome = await json(folder, "up", "-e", `artifacts=${artifacts}`);
  expect(outcome).toMatchObject({ ok: true, hosts: { cp1: {}, w1: {} } });
});
