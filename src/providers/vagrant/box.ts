import { createHash } from "node:crypto";
import { resolve } from "node:path";
import type { ClusterSpec } from "../../core/spec.js";

export interface Box {
  name: string;
  url?: string;
  /** `TYPE:HEX`. */
  checksum?: string;
  /** For a box that is a different file for each provider. */
  providerUrls?: Record<string, string>;
}

export function shortHash(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 8);
}

/** Rocky hosts its boxes itself. Ubuntu's are for VirtualBox only, and Debian's are on Vagrant Cloud, which is closing. */
function defaultBox(): Box {
  const arch = process.arch === "arm64" ? "aarch64" : "x86_64";
  const url = (kind: string) =>
    `https://dl.rockylinux.org/pub/rocky/9/images/${arch}/Rocky-9-Vagrant-${kind}.latest.${arch}.box`;
  return {
    name: `kubebed-rocky-9-${arch}`,
    providerUrls: { virtualbox: url("Vbox"), libvirt: url("Libvirt"), vmware_desktop: url("VMware") },
  };
}

export function boxOf({ box, boxUrl, boxChecksum }: ClusterSpec["vagrant"]): Box {
  const checksum = boxChecksum && (boxChecksum.includes(":") ? boxChecksum : `sha256:${boxChecksum}`);
  if (!boxUrl) return { ...(box ? { name: box } : defaultBox()), checksum };
  // Vagrant runs in the state folder, so a path must be absolute.
  const url = /^[a-z][a-z0-9]+:\/\//i.test(boxUrl) ? boxUrl : resolve(boxUrl);
  // Vagrant downloads nothing when it has a box of the name, so another URL needs another name.
  return { name: box ?? `kubebed-${shortHash(`${url} ${checksum}`)}`, url, checksum };
}
