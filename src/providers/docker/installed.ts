// The engine's layers. Each is an image on top of the host image.
import { basename } from "node:path";
import type { Built } from "../../artifacts/packages.js";
import { task } from "../../core/events.js";
import { sh } from "../../core/script.js";
import { withMutex } from "../../workstation/mutex.js";
import { layerKey, layerSubject, mergeDisk, NotInstalled } from "../layer.js";
import { diskPath } from "./boot.js";
import { privileges } from "./container.js";
import { errandName, findHosts, labelFlags, labels, type Site } from "./hosts.js";
import { removeHost } from "./power.js";

export interface Groundwork {
  image: string;
  built?: Built;
  /** Creates that host on the host image and installs on it. Without it, no layer is built. */
  install?(name: string): Promise<boolean>;
}

/** The host goes, whatever happens to its disk. */
async function keep(site: Site, name: string, tag: string): Promise<void> {
  const { engine } = site;
  const purpose = `keep what was installed on ${name}`;
  const host = (await findHosts(site)).hosts.find((one) => one.name === name);
  if (!host) throw new NotInstalled();
  const errand = errandName(site);
  const flags = ["--name", errand, "--network", "none", ...labelFlags(site), ...privileges(["SYS_RESOURCE"])];
  // With its disk out of place, a host that a kill leaves behind starts bare.
  const script = sh`cd ${diskPath}; mv now old; cd old; root= lower=/; ${mergeDisk}`;
  const unlabelled = [labels.cluster, labels.state].flatMap((label) => ["--change", `LABEL ${label}=""`]);
  await engine.must(`stop ${name}`, ["stop", host.object]);
  try {
    await engine.attempt(["rm", "-f", errand]);
    const program = ["--entrypoint", "bash", host.image, "-euo", "pipefail", "-c", script.text];
    await engine.must(purpose, ["run", ...flags, "-v", `${host.object}:${diskPath}`, ...program], { seconds: 1800 });
    await engine.must(purpose, ["commit", ...unlabelled, errand, tag], { seconds: 1800 });
  } finally {
    await engine.attempt(["rm", "-f", errand]);
    await removeHost(site, host);
  }
}

/** The id of the layer of each named host that can have one. */
export async function layersFor(site: Site, names: string[], { image, built, install }: Groundwork) {
  const { engine, spec, emit } = site;
  const base = [image, built?.folders.map((path) => basename(path))];
  const [layers, ids] = [new Map<string, string>(), new Map<string, string | undefined>()];
  async function idOf(key: string, name: string): Promise<string | undefined> {
    const tag = `localhost/kubebed-installed:${key}`;
    const find = async () => (await engine.inspect<{ Id: string }>("image", [tag]))[0]?.Id;
    const found = await find();
    if (found || !install) return found;
    return withMutex(site, tag, layerSubject, async () => {
      if (!(await find()))
        await task(emit, `Building ${layerSubject}`, async () => {
          if (!(await install(name))) throw new NotInstalled();
          await keep(site, name, tag);
        });
      return find();
    });
  }
  try {
    for (const host of spec.hosts.filter(({ name }) => names.includes(name))) {
      const key = layerKey(spec, host, base, built ?? {});
      if (key && !ids.has(key)) ids.set(key, await idOf(key, host.name));
      const id = key && ids.get(key);
      if (id) layers.set(host.name, id);
    }
  } catch (error) {
    if (!(error instanceof NotInstalled)) throw error;
  }
  return layers;
}
