// The shipped HAProxy role, on one host with no cluster.
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { Bed, errors, full, start, stepsWith } from "./bed.js";

const password = "c0rrect-horse-battery";
const bed = new Bed({ cp1: {} }, { containerd_source: "distro", haproxy_stats_password: password });
cpSync(new URL("../../inventories/roles/haproxy", import.meta.url), join(bed.dir, "haproxy"), { recursive: true });
afterAll(() => bed.destroy());

const role = (...variables) => ["role", "haproxy/role.ts", ...variables.flatMap((one) => ["-e", one])];
const changed = (outcome) => stepsWith(outcome, "changed").map((step) => step.slice("cp1 ".length));
const config = "file:/etc/haproxy/haproxy.cfg";

/** The service's own process, how often the handler has run, and what answers at that port. */
const seen = async (port) =>
  (
    await bed.on(
      "cp1",
      `systemctl show -P MainPID haproxy; wc -l </var/log/haproxy-changes.log
      curl -sm 20 --retry 5 --retry-connrefused --retry-delay 1 -o /dev/null -w '%{http_code}' -u admin:${password} 127.0.0.1:${port}`,
    )
  )
    .trim()
    .split("\n");

let pid: string;

test("the first run sets HAProxy up, and the second changes nothing", async () => {
  const first = await bed.must(...role());
  expect(changed(first)).toEqual(expect.arrayContaining([config, "service:haproxy", "haproxy.note"]));
  expect(JSON.stringify(first)).not.toContain(password);
  [pid] = await seen(8081);
  expect(await seen(8081)).toEqual([pid, "1", "200"]);
  expect(await bed.on("cp1", "curl -sm 20 127.0.0.1:8080; grep server /etc/haproxy.cfg")).toMatch(
    /No node answers\..*server cp1 [\d.]+:30080 check/s,
  );
  expect(changed(await bed.must(...role()))).toEqual([]);
});

test.runIf(full)("the Ansible original then finds nothing to change", async () => {
  await bed.asExistingHosts("existing.json");
  writeFileSync(join(bed.dir, "play.yml"), JSON.stringify([{ hosts: "all", become: true, roles: ["haproxy"] }]));
  const ssh = "-F /dev/null -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null";
  const settings = [`ANSIBLE_HOME=${bed.dir}`, `ANSIBLE_SSH_ARGS=${ssh}`, "ANSIBLE_PIPELINING=1", "LC_ALL=C.UTF-8"];
  const words = [...settings, "ansible-playbook", "-i", "existing.json", "--diff", "play.yml"];
  const { stdout, stderr } = await start(bed.dir, words, ["env"]).ended;
  expect(stdout + stderr).toMatch(/ok=7 +changed=0 +unreachable=0 +failed=0/);
});

test("a changed variable reloads it, with no restart", async () => {
  expect(changed(await bed.must(...role("haproxy_port=9090")))).toEqual([config, "service:haproxy", "haproxy.note"]);
  expect(await seen(9091)).toEqual([pid, "2", "200"]);
});

test("an invalid config is refused, the old one stays, and no handler is owed", async () => {
  const outcome = await bed.json(...role("haproxy_port=9090", "haproxy_balance=fairly"));
  expect([outcome.code, errors(outcome)]).toMatchObject([
    1,
    [{ code: "invalid-file", cause: expect.stringMatching(/\/etc\/haproxy\/haproxy\.cfg:\d+.*balance/) }],
  ]);
  expect(changed(await bed.must(...role("haproxy_port=9090")))).toEqual([]);
});

test("a kill between the change and its handlers forgets neither", async () => {
  const source = readFileSync(join(bed.dir, "haproxy/role.ts"), "utf8");
  const pause = 'command("pause", sh`touch /run/paused; sleep 1`, { creates: "/run/paused" }),\n';
  writeFileSync(
    join(bed.dir, "haproxy/role.ts"),
    source.replace("import { ", "import { command, ").replace("symlink(", `${pause}symlink(`),
  );
  const run = bed.start(...role(), "-v");
  await run.reaches(/\] pause: /);
  run.child.kill("SIGKILL");
  await run.ended;
  expect(await seen(9091)).toEqual([pid, "2", "200"]);

  const next = changed(await bed.must(...role())).filter((id) => id !== "pause");
  expect(next).toEqual(["service:haproxy", "haproxy.note"]);
  expect(await seen(8081)).toEqual([pid, "3", "200"]);
});

test.runIf(full)("a reload that HAProxy turns down fails the run, and the next one mends it", async () => {
  expect(errors(await bed.json(...role("haproxy_port=22")))).toMatchObject([
    { code: "service-failed", cause: expect.stringContaining("Reload failed") },
  ]);
  await bed.must(...role());
  expect(await seen(8081)).toEqual([pid, "4", "200"]);
});

test("a role's probes get their stderr, also in an inquiry", async () => {
  writeFileSync(
    join(bed.dir, "stderr.ts"),
    `import { blocked, probe, sh, step } from "kubebed";
const said = (word: string) => probe(sh\`echo \${word} >&2\`, ({ stderr }) => stderr.trim());
export default () => [
  step({
    id: "stderr",
    probes: { own: said("step") },
    decide: ({ own }) =>
      blocked(
        { code: "heard", what: own, cause: "", next: "" },
        { probes: { later: said("inquiry") }, explain: ({ later }, failure) => ({ ...failure, cause: later }) },
      ),
  }),
];`,
  );
  const { problems } = await bed.json("role", "stderr.ts");
  expect(problems[0]).toMatchObject({ code: "heard", what: "step", cause: "inquiry" });
});
