// containerd's config, and the order in which a host gets a running containerd.

import type { Adoption, ClusterNeeds } from "../../src/containerd/adopt.js";
import { defaultConfigPath, originalOf } from "../../src/containerd/files.js";
import { holdsPassword, withoutPasswords } from "../../src/containerd/logins.js";
import { unique } from "../../src/core/data.js";
import { blocked, change, light, output, outputLines, step } from "../../src/core/decide.js";
import type { Cluster, Host, Role } from "../../src/core/host.js";
import { lines, type Script, sh } from "../../src/core/script.js";
import type { Step } from "../../src/core/step.js";
import { addonMirrors } from "../../src/core/workloads.js";
import { packages } from "../../src/steps/packages.js";
import { editDiff, editScript, fileText, saveOriginal } from "../../src/steps/write.js";
import * as kube from "../common/kube.js";
import { record } from "../common/probes.js";
import { leadFirst } from "../common/refs.js";
import { cniBinDir } from "../host/binaries.js";
import { imageList, images } from "./images.js";
import { ownLeftovers, ownRuntime, ownRuntimeId } from "./own-runtime.js";
import { pluginLinks, usable, withoutArchives } from "./programs.js";
import { containerdService, criAnswers, oweRestart, proxySettings, unitFiles } from "./service.js";
import { getsSocket, regroupSocket, socketPlan, socketProbes } from "./socket.js";

export { containerdService };
export const cniConfDir = "/etc/cni/net.d";

function clusterNeeds(host: Host, cluster: Cluster, pauseImage: string): ClusterNeeds {
  return {
    pauseImage,
    cniBinDir,
    cniConfDir,
    restrictOomScore: !host.facts.canLowerOomScore,
    registryMirrors: { ...cluster.sources.registryMirrors, ...addonMirrors(cluster) },
  };
}

/** The registries whose logins in containerd's config are kubebed's. */
const loginsPath = "/etc/kubebed/registry-logins.json";
type OwnLogins = { version: 1; registries: string[] };

const recordLogins = (registries: string[]): Script =>
  registries.length > 0 ? kube.writeRecord(loginsPath, { version: 1, registries }) : sh`rm -f ${loginsPath}`;

const readableConfigs = sh`find -L /etc/containerd -name "*.toml" -perm /077`;

export function containerdConfig(host: Host, cluster: Cluster): Step {
  const knownPause = kube.pauseImage(cluster);
  const registries = Object.keys(cluster.registryAuth);
  return step({
    id: "containerd.config",
    after: knownPause ? [] : [{ id: "download.kubeadm" }],
    probes: {
      ...socketProbes,
      // Asked for its review, which blocks when the path is no regular file.
      main: fileText(defaultConfigPath),
      listed: light(output(knownPause ? sh`:` : sh`${imageList(cluster)} | grep /pause:`)),
      logins: record<OwnLogins>(loginsPath),
      readable: light(outputLines(registries.length > 0 ? readableConfigs : sh`:`)),
    },
    decide({ listed, logins, readable, ...findings }) {
      const earlier = logins?.registries ?? [];
      const { found } = findings;
      const socket = socketPlan(host, getsSocket(host, cluster), findings);
      const adopt = (socketGid?: number): Adoption =>
        kube.adoptContainerd(found, {
          driver: host.cgroupDriver,
          version: host.containerdSource === "upstream" ? cluster.versions.containerd : undefined,
          cluster: {
            ...clusterNeeds(host, cluster, knownPause ?? listed),
            socketGid,
            logins: { wanted: cluster.registryAuth, earlier },
          },
        });
      const apartFromSocket = adopt();
      const exposed = found.files.filter(({ path, text }) => readable.includes(path) && holdsPassword(text));
      if ("edits" in apartFromSocket && exposed.length === 0 && apartFromSocket.edits.length === 0)
        return regroupSocket(host, found, socket);
      const adoption = adopt(socket.gid);
      if ("problem" in adoption) return blocked(adoption.problem);
      const edits = adoption.edits.map((edit) =>
        registries.length > 0 && holdsPassword(edit.after) ? { ...edit, mode: "0600" } : edit,
      );
      const hasLogins = earlier.length + registries.length > 0;
      const script = lines(
        edits.some(({ restart }) => restart) && oweRestart,
        socket.before,
        // A file that has kubebed's logins is no original, and its copy would outlast them.
        edits
          .filter(({ before }) => earlier.length === 0 || !holdsPassword(before))
          .map(({ path }) => saveOriginal(path, originalOf(path, found.path))),
        hasLogins && recordLogins(unique([...earlier, ...registries])),
        edits.map(editScript),
        exposed.map(({ path }) => sh`chmod 600 ${path}`),
        hasLogins && recordLogins(registries),
        socket.afterwards,
      );
      const shown = edits.map(({ path, before, after }) => ({
        path,
        before: withoutPasswords(before),
        after: withoutPasswords(after),
      }));
      return change(`configure containerd for the ${host.cgroupDriver} driver`, script, { diff: editDiff(shown) });
    },
  });
}

/** Packages install beside the steps that follow. */
export const containerdInstall: Role = (host, cluster) => {
  const source = host.containerdSource;
  const config = containerdConfig(host, cluster);
  const unit = unitFiles(host);
  // For `distro` they follow the config and the unit, so that the start which the package makes is the only one.
  const behind = source === "distro" ? [config, unit] : [{ id: "packages.curl" }];
  const names = kube.packageNames(host, cluster, host.family);
  const before = { upstream: [], distro: [withoutArchives()], existing: [usable(host)] }[source];
  const installed = packages(host, cluster, names, {
    id: "packages",
    overlap: true,
    behind: [...behind, ...leadFirst(host, cluster)],
  });
  return [...before, ...ownRuntime(host, cluster), config, installed, proxySettings(host, cluster), unit];
};

export const containerdRunning: Role = (host, cluster) => {
  const source = host.containerdSource;
  const programs = {
    upstream: ["download.containerd", "download.runc"],
    distro: ["containerd.archives", "packages"],
    existing: [],
  }[source];
  const links = source === "distro" ? [pluginLinks([{ id: "packages" }])] : [];
  const running = containerdService(
    ["containerd.config", "containerd.proxy", "containerd.unit", "os.certificates", ownRuntimeId, ...programs].map(
      (id) => ({ id }),
    ),
  );
  const answering = criAnswers(host, cluster, [running]);
  return [...links, running, answering, ownLeftovers(host, cluster, [running]), images(host, cluster, [answering])];
};
