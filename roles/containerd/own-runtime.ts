// The developer's own containerd and runc. They lie beside the host's, whatever `containerd_source` is.

import { light, step, succeeds } from "../../src/core/decide.js";
import type { Cluster, Host, Role } from "../../src/core/host.js";
import { lines, sh } from "../../src/core/script.js";
import type { Ref, Step } from "../../src/core/step.js";
import { installed, uninstall } from "../../src/steps/download.js";
import { installedFolder } from "../../src/steps/originals.js";
import { fileText, settle } from "../../src/steps/write.js";
import { filesIn } from "../common/probes.js";
import { ownBuild, ownProgram } from "../host/own-programs.js";
import { unitPath } from "./service.js";

const dropInPath = `${unitPath}.d/kubebed-own.conf`;
const buildsPrefix = "/usr/local/lib/kubebed/containerd-";
/** Both come first in the PATH of root and of services. */
const [containerdLink, runcPath] = ["/usr/local/sbin/containerd", "/usr/local/sbin/runc"];

/** Each build has a folder, so that the drop-in alone decides which one runs, and taking that back is enough. */
function folderOf(host: Host, cluster: Cluster): string | undefined {
  const build = ownBuild(host, cluster, "containerd");
  return build && buildsPrefix + build.sha256.slice(0, 16);
}

const forget = (name: string) => sh`rm -f ${`${installedFolder}/${name}`}{,.sums,.stat}`;

const hostsRunc = `/etc/kubebed/originals${runcPath}`;
const removeRunc = lines(uninstall("own-runc"), sh`[[ ! -e ${hostsRunc} ]] || cp -pP ${hostsRunc} ${runcPath}`);

export const ownRuntimeId = "containerd.own";

export const ownRuntime: Role = (host, cluster) => {
  const [build, folder] = [ownBuild(host, cluster, "containerd"), folderOf(host, cluster)];
  const path = `${folder}/containerd`;
  // With containerd_source=upstream, it takes the place of runc's download.
  const runc = host.containerdSource === "upstream" ? undefined : ownBuild(host, cluster, "runc");
  const after = host.containerdSource === "distro" ? [{ id: "containerd.archives" }] : [];
  const sent = [
    build && ownProgram(host, cluster, "containerd", build, { id: "own.containerd", record: "own-containerd", path }),
    runc && ownProgram(host, cluster, "runc", runc, { id: "own.runc", record: "own-runc", path: runcPath, after }),
  ].filter((one) => !!one);
  const chosen = step({
    id: ownRuntimeId,
    after: sent,
    probes: { dropIn: fileText(dropInPath), ownRunc: installed("own-runc") },
    decide: ({ dropIn, ownRunc }) =>
      settle(build ? "run your containerd" : "go back to the host's own runtime", {
        files: [{ path: dropInPath, before: dropIn, after: build && `[Service]\nExecStart=\nExecStart=${path}\n` }],
        apply: [ownRunc && !runc && (host.containerdSource === "upstream" ? forget("own-runc") : removeRunc)],
      }),
  });
  return [...sent, chosen];
};

/** Once containerd runs with what is wanted, the other builds can go. */
export function ownLeftovers(host: Host, cluster: Cluster, after: Ref[]): Step {
  const folder = folderOf(host, cluster);
  const inUse = folder ? sh`[[ ${containerdLink} -ef ${folder}/containerd ]]` : sh`false`;
  return step({
    id: "containerd.own-builds",
    after,
    probes: { builds: filesIn(sh`${buildsPrefix}*`), linked: light(succeeds(inUse)) },
    decide({ builds, linked }) {
      const others = builds.filter((one) => one !== folder);
      const unlink = sh`[[ $(readlink ${containerdLink}) != ${buildsPrefix}* ]] || rm ${containerdLink}`;
      return settle(folder ? "put your containerd on the PATH" : "remove your containerd", {
        apply: [
          !!folder && !linked && sh`ln -sfn ${`${folder}/containerd`} ${containerdLink}`,
          !folder && others.length > 0 && lines(unlink, forget("own-containerd")),
          others.length > 0 && sh`rm -rf ${others}`,
        ],
      });
    },
  });
}
