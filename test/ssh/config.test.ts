import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, describe, expect, test } from "vitest";
import { renderSshConfig } from "../../src/ssh/client-config.js";
import { route } from "../../src/ssh/route.js";

const dir = mkdtempSync(join(tmpdir(), "kubebed-config-"));
afterAll(() => rmSync(dir, { recursive: true }));
const write = (name, text) => {
  writeFileSync(join(dir, name), text, { mode: 0o600 });
  return join(dir, name);
};
const resolved = (file, host, args = []) => {
  const lines = execFileSync("ssh", ["-G", "-F", file, ...args, host], { stdio: "pipe", encoding: "utf8" }).split("\n");
  return (keyword) => lines.filter((line) => line.startsWith(`${keyword} `)).map((l) => l.slice(keyword.length + 1));
};
const noSsh = !process.env.CI && spawnSync("ssh", ["-V"]).error !== undefined;
const render = (aliases, target) =>
  renderSshConfig([{ aliases, target: { name: "n", host: "192.0.2.1", ...target } }], {
    knownHostsFile: "/state/known_hosts",
    configFile: "none",
  });

describe.skipIf(noSsh)("against ssh -G (needs ssh)", () => {
  mkdirSync(join(dir, "conf.d"));
  write("conf.d/b.conf", "Host inc*\n Port 2\n User late\n");
  write("conf.d/a.conf", "Host included\r\n\tPort=1\r\n");
  write("nested", "Port 77\nHost other\n User hidden\n");
  const file = write(
    "config",
    `# It's a comment
Include ${dir}/conf.d/*.conf ${dir}/absent
IdentityFile /keys/all
Host web? !web9 # trailing
  hostname = %h.example.test
  USER "two words"
  IdentityFile "/keys/with space"
Host db
  Include ${dir}/nested
  User DOMAIN\\me
Match host *.example.test !originalhost web2
  Port 2200
Match user admin exec "test %h = box"
  Port 2300
Match final host web2.example.test
  Port 2400
Host *
  User 'fallback'
`,
  );

  test.each([
    ...["web1", "web2", "web9", "web", "db", "other", "included", "incidental"].map((host) => [host, []]),
    ["box", ["-l", "admin"]],
    ["crate", ["-ladmin"]],
    ["web1", ["-4Cp", "5", "-o", "Port=6", "-oUser first", "-o", "IdentityFile=/keys/given"]],
  ])("%s with %j resolves alike", (host, sshArgs) => {
    const hop = route({ name: host, host, sshArgs: ["-F", file, ...sshArgs] }, undefined);
    const theirs = resolved(file, host, sshArgs);
    expect([[hop.host], [String(hop.port)], [hop.user], hop.identities.map(({ path }) => path)]).toEqual(
      ["hostname", "port", "user", "identityfile"].map(theirs),
    );
  });

  test("a hostile key path comes back from the rendered file as it went in", async () => {
    const path = fc.string({ unit: fc.constantFrom(..."aé \t\"'\\#=;`*"), minLength: 1 }).map((name) => `/k/${name}`);
    const property = fc.asyncProperty(path, async (key) => {
      const text = await render(["n"], { identityFiles: [key] });
      expect(resolved(write("rendered", text), "n")("identityfile")).toEqual([key]);
    });
    await fc.assert(property, { seed: 6, numRuns: 40 });
  });
});

test("the rendered file has the four plain lines that other tools read, and no password", async () => {
  const text = await render(["cp1", "x\n  ProxyCommand id", "*"], {
    user: "me",
    identityFiles: ["/k/id"],
    password: "pw1",
  });
  expect(text).toMatch(/^Host cp1\n {2}HostName 192.0.2.1\n {2}Port 22\n {2}User me\n {2}IdentityFile \/k\/id\n/);
  expect(text).not.toMatch(/ProxyCommand|pw1/);
});

test("a value cannot add a line to the rendered file", async () => {
  await expect(render(["n"], { user: "me\nProxyCommand id" })).rejects.toMatchObject({ kind: "input" });
});

test.each([
  ["Cannot read the SSH config", { sshArgs: ["-F", join(dir, "absent")] }],
  ["a quote is not closed", { sshArgs: ["-F", write("open", 'User "me\n')] }],
  ["include each other", { sshArgs: ["-F", write("circle", `Include ${dir}/circle\n`)] }],
  ["in a loop", { sshArgs: ["-F", write("loop", "Host *\n ProxyJump gate\n")] }],
  ["is not a port", { sshArgs: ["-p", "ssh2"] }],
  ["-o has no value", { sshArgs: ["-o"] }],
  ["is not an option", { sshArgs: ["-o", "ProxyCommand=ssh", "gate"] }],
  ["would not take as text", { host: "a;id", sshArgs: ["-o", "ProxyCommand=nc %h %p"] }],
])("bad settings are refused by name: %s", (message, target) => {
  expect(() => route({ name: "n", host: "n", ...target }, "none")).toThrow(message);
});
