import { light, ok, step, succeeds } from "../../src/core/decide.js";
import type { Cluster, Host, Role } from "../../src/core/host.js";
import { sh } from "../../src/core/script.js";
import type { Step } from "../../src/core/step.js";
import { download } from "../../src/steps/download.js";
import type { Placement } from "../../src/steps/options.js";
import { packages } from "../../src/steps/packages.js";
import * as kube from "../common/kube.js";
import { leadFirst } from "../common/refs.js";
import { ownArchitectures, ownBuild, ownProgram } from "./own-programs.js";

export const cniBinDir = "/opt/cni/bin";

const places: Record<kube.DownloadName, { path: string; unpack?: boolean }> = {
  kubeadm: { path: "/usr/local/bin/kubeadm" },
  kubelet: { path: "/usr/local/bin/kubelet" },
  kubectl: { path: "/usr/local/bin/kubectl" },
  runc: { path: "/usr/local/sbin/runc" },
  crictl: { path: "/usr/local/bin", unpack: true },
  containerd: { path: "/usr/local", unpack: true },
  "cni-plugins": { path: cniBinDir, unpack: true },
};

export function binary(host: Host, cluster: Cluster, name: kube.DownloadName, placement: Placement = {}): Step {
  const id = `download.${name}`;
  // containerd's archive also holds its shim and ctr, so an own build lies beside it.
  const build = name === "containerd" ? undefined : ownBuild(host, cluster, name);
  if (build) return ownProgram(host, cluster, name, build, { id, ...placement, ...places[name] });
  const { source, path, checksumPath, version } = kube.downloadOf(name, cluster.versions, host.arch);
  const base = cluster.sources[source];
  const setting = source === "githubUrl" ? "github_download_url" : "kubernetes_download_url";
  return download(host, cluster, name, {
    id,
    ...placement,
    ...places[name],
    url: `${base}/${path}`,
    sha256: cluster.checksums[path] ?? `${base}/${checksumPath}`,
    mode: "0755",
    identity: path,
    advice: `Check that ${name} ${version} exists there, or set ${setting} to another source.`,
  });
}

/** Downloads need curl, which minimal images lack. Where it is present they need not wait for the package manager. */
function curl(host: Host, cluster: Cluster): Step {
  const install = packages(host, cluster, ["curl", "ca-certificates"]);
  return step({
    id: "packages.curl",
    serial: install.serial,
    probes: {
      ...install.probes,
      present: light(
        succeeds(sh`type curl && [[ -s /etc/ssl/certs/ca-certificates.crt || -s /etc/pki/tls/cert.pem ]]`),
      ),
    },
    decide: (found) => (found.present ? ok : install.decide(found)),
  });
}

export const binaries: Role = (host, cluster) => {
  const first = curl(host, cluster);
  // Their server may need one of ca_certificates.
  const placement = { overlap: true, behind: [first, { id: "os.certificates" }, ...leadFirst(host, cluster)] };
  return [
    ...ownArchitectures(host, cluster),
    first,
    ...kube.downloadNames(host, cluster.versions).map((name) => binary(host, cluster, name, placement)),
  ];
};
