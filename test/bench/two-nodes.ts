// Jobs on a control plane and a worker that kubebed creates, run as a user would run them.
import { mkdtempSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { $ } from "zx";
import { cacheDir } from "../../src/artifacts/cache.js";
import { sandboxOf } from "../../src/providers/sandbox/record.js";
import { usualAddons } from "../../src/settings/starter.js";
import { Bed, busybox } from "../e2e/bed.js";
import { startEngine } from "../e2e/engine.js";
import { besideFloor, kubernetes } from "./bare-hosts.js";
import { loadFromEngine, loadFromFiles } from "./load.js";
import { alone, atMost, measured, row, seconds, type Timing, timed } from "./measure.js";

async function withBed<T>(
  vars: Record<string, unknown>,
  use: (bed: Bed) => Promise<T>,
  hosts: Bed["hosts"] = { cp1: {}, w1: {} },
): Promise<T> {
  const bed = new Bed(hosts, { kubernetes_version: kubernetes, machine_cache: true, ...vars });
  return use(bed).finally(() => bed.destroy());
}

async function withEnvironment<T>(variables: Record<string, string>, use: () => Promise<T>): Promise<T> {
  const before = { ...process.env };
  Object.assign(process.env, variables);
  return use().finally(() => {
    for (const name of Object.keys(variables)) delete process.env[name];
    Object.assign(process.env, before);
  });
}

const up = (bed: Bed) => timed(() => bed.must("up"));

/** Another cluster of the same settings warms the caches first. */
async function whenWarm<T>(vars: Record<string, unknown>, use: (bed: Bed) => Promise<T>): Promise<T> {
  await withBed(vars, up);
  return withBed(vars, use);
}

async function upAndRestore(bed: Bed): Promise<Timing[]> {
  const built = await measured(() => bed.must("up"));
  await bed.must("snapshot", "save", "clean");
  await bed.kubectl(`create deployment dirt --image ${busybox} --replicas 2 -- sleep 3600`);
  await bed.kubectl("rollout status deployment/dirt --timeout 90s");
  const restore = await measured(() => bed.must("snapshot", "restore", "clean", "--yes"));
  if (await bed.kubectl("get deployments -o name")) throw new Error("The restore left the Deployment.");
  return [built, restore];
}

/** Docker boots the nodes again, with no copy and no proof, until a node reaches CoreDNS through its Service. */
async function reboot(docker): Promise<Timing> {
  const names = (await docker`docker ps --format {{.Names}}`).lines();
  const reached = "until timeout 0.2 bash -c ': </dev/tcp/10.96.0.10/53' 2>/dev/null; do sleep 0.2; done";
  return measured(async () => {
    await Promise.all(names.map((name) => docker`docker restart -t 0 ${name}`));
    await docker`docker exec ${names[0]} timeout 120 bash -c ${reached}`;
  });
}

async function twoNodes(vars: Record<string, unknown>, where: string, boot?: () => Promise<Timing>): Promise<void> {
  await withBed(vars, up);
  const round = async (bed: Bed) => [...(await upAndRestore(bed)), ...(boot ? [await boot()] : [])];
  const [base, built, restored, booted] = await besideFloor(() => withBed(vars, round));
  atMost(`Nothing to two proven nodes: ${where}`, built, "floor", base, 0.6, 0.45);
  atMost(`\`snapshot restore\`: ${where}`, restored, "floor", base, 0.4, 0.25);
  if (booted) alone("`docker restart`, until CoreDNS is reached", booted, "floor", base);
}

export const sandbox = () => twoNodes({}, "sandbox");

export const load = () => withBed({}, (bed) => up(bed).then(() => loadFromFiles(bed)));

export async function docker(): Promise<void> {
  const engine = await startEngine();
  const vars = { provider: "docker", machine_image: engine.image };
  await withEnvironment(engine.env, async () => {
    await twoNodes(vars, "Docker", () => reboot(engine.docker));
    await withBed(vars, (bed) => up(bed).then(() => loadFromEngine(bed, engine.docker)));
  }).finally(engine.stop);
}

export const idle = () =>
  whenWarm({}, async (bed) => {
    await up(bed);
    await sleep(30_000);
    const sizes = await bed.onAll(
      "cat /proc/[0-9]*/smaps_rollup 2>/dev/null | awk '/^Pss:/ { sum += $2 } END { print sum }'",
    );
    row("Memory of two idle nodes", `${Math.round(sizes.reduce((sum, size) => sum + Number(size), 0) / 1024)} MB`);
    // du counts a file once, so the second figure lacks all that is a hard link into the cache.
    const [, own] = (await $`du -sxm ${cacheDir()} ${sandboxOf(bed.state).dir}`.nothrow()).lines();
    row("Their disks, beyond what they share with the cache", `${Number.parseInt(own, 10)} MB`);
  });

export async function addons(): Promise<void> {
  const own = await whenWarm({ addons: usualAddons }, up);
  const none = await whenWarm({}, up);
  row(
    "Two proven nodes with the default add-ons",
    seconds(own),
    `none: ${seconds(none)}`,
    `adds ${seconds(own - none)}`,
  );
}

export async function upgrade(): Promise<void> {
  await withBed({}, up);
  const timeIt = async (bed: Bed) => {
    await up(bed);
    const took = await timed(() => bed.must("upgrade", "-e", `kubernetes_version=${kubernetes}`));
    row(`\`upgrade\` of three control planes and a worker from 1.33.4 to ${kubernetes}`, seconds(took));
  };
  await withBed({ kubernetes_version: "1.33.4" }, timeIt, { cp1: {}, cp2: {}, cp3: {}, w1: {} });
}

export async function cold(): Promise<void> {
  const home = mkdtempSync(`${cacheDir()}-cold-`);
  const took = await withEnvironment({ XDG_CACHE_HOME: home }, () => withBed({}, up)).finally(
    () => $`rm -rf --one-file-system ${home}`,
  );
  row("Nothing to two proven nodes, caches empty", seconds(took));
}
