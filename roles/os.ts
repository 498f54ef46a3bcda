import {
  blocked,
  type Cluster,
  differs,
  editChange,
  editFile,
  fileText,
  type Host,
  kube,
  light,
  lines,
  ok,
  output,
  outputLines,
  type Role,
  replaceLines,
  type Step,
  sh,
  step,
  sysctl,
  writeFile,
} from "kubebed";
import { erased } from "./refs.js";

export const keepsSwap = (host: Host): boolean => host.facts.container || host.kubeletConfig.failSwapOn === false;

function swap(host: Host): Step {
  return step({
    id: "os.swap",
    probes: {
      swaps: fileText("/proc/swaps"),
      fstab: fileText("/etc/fstab"),
      masked: light(output(sh`[[ /etc/systemd/system/swap.target -ef /dev/null ]] && echo yes`)),
    },
    decide({ swaps = "", fstab, masked }) {
      if (host.kubeletConfig.failSwapOn === false) return ok;
      const numbers = (fstab ?? "")
        .split("\n")
        .flatMap((line, i) => (/^\s*[^#\s]\S*\s+\S+\s+swap(\s|$)/.test(line) ? [i + 1] : []));
      const commented = fstab
        ?.split("\n")
        .map((line, i) => (numbers.includes(i + 1) ? `# ${line}` : line))
        .join("\n");
      // A container's /proc/swaps is that of the machine that runs it.
      const active = keepsSwap(host) ? [] : [...swaps.matchAll(/^(\/\S+)/gm)].map(([device]) => device);
      // Swap units, zram and partitions found by type all start through swap.target.
      const mask = !keepsSwap(host) && !masked;
      if (numbers.length + active.length === 0 && !mask) return ok;
      const edit = editChange([{ path: "/etc/fstab", before: fstab, after: commented }].filter(differs));
      return {
        kind: "change",
        summary: "turn swap off, now and at boot",
        diff: [...active.map((device) => `swapoff ${device}`), mask && "mask swap.target", edit.diff]
          .filter(Boolean)
          .join("\n"),
        script: lines(
          numbers.map((number) => sh`sed -i --follow-symlinks ${`${number}s/^/# /`} /etc/fstab`),
          mask && sh`ln -sfn /dev/null /etc/systemd/system/swap.target`,
          active.length > 0 && sh`swapoff -a`,
        ),
      };
    },
  });
}

function modules(host: Host, cluster: Cluster): Step {
  const ipvs = cluster.kubeProxyMode === "ipvs" ? ["ip_vs", "ip_vs_rr"] : [];
  const names = [...new Set(["overlay", "br_netfilter", ...ipvs, ...kube.addonModules(cluster.cni)])];
  const path = "/etc/modules-load.d/kubebed.conf";
  const { container } = host.facts;
  // A built-in module may have no entry under /sys/module, so each is judged by what it provides.
  const script = sh`for name in ${names}; do
  [[ -d /sys/module/$name ]] && continue
  case $name in
    overlay) [[ $(</proc/filesystems) == *overlay* ]] ;;
    br_netfilter) [[ -d /proc/sys/net/bridge ]] ;;
    ip_vs*) [[ -e /proc/net/ip_vs ]] && ${container ? sh`true` : sh`modprobe -nq --first-time "$name"; (($? == 1))`} ;;
    *) ${container ? sh`true` : sh`grep -qs "/$name.ko" "/lib/modules/$(uname -r)/modules.builtin"`} ;;
  esac || { [[ -d /lib/modules ]] && modprobe -nq "$name" && echo "$name" || echo "!$name"; }
done`;
  return step({
    id: "os.modules",
    probes: {
      absent: light(outputLines(script)),
      saved: fileText(path),
      banned: light(
        outputLines(
          container
            ? sh`:`
            : sh`grep -snHE ${`^\\s*(blacklist|install)\\s+(${names.join("|")})\\b`} /etc/modprobe.d/*.conf`,
        ),
      ),
    },
    decide({ absent, saved, banned }) {
      const lacking = absent.find((name) => container || name.startsWith("!"))?.replace("!", "");
      if (lacking || banned[0])
        return blocked({
          code: "kernel-module",
          what: `Cannot load ${lacking ? `the kernel module ${lacking}` : "a kernel module that Kubernetes needs"} on ${host.name}.`,
          cause: !lacking
            ? `${banned[0]} forbids it.`
            : container
              ? "the host is a container, and the kernel that it shares has not loaded it."
              : `the kernel ${host.facts.kernel} does not have it.`,
          next: !lacking
            ? "Remove that line, then: kubebed up"
            : container
              ? `On the machine that runs it: sudo modprobe ${lacking}`
              : "Install the kernel's extra modules, or choose another cni or kube_proxy_mode.",
        });
      const edits = [{ path, before: saved, after: names.map((name) => `${name}\n`).join("") }].filter(differs);
      if (absent.length + edits.length === 0) return ok;
      const change = editChange(edits, "load kernel modules, now and at boot");
      return { ...change, script: lines(change.script, absent.length > 0 && sh`modprobe -a ${absent}`) };
    },
  });
}

function forwarding(host: Host, cluster: Cluster): Step[] {
  const v4 = { "net.ipv4.ip_forward": 1, "net.bridge.bridge-nf-call-iptables": 1 };
  if (cluster.ipFamily === "v4") return [sysctl(host, "kubernetes", v4, { id: "os.sysctl" })];
  const v6 = {
    "net.ipv6.conf.all.forwarding": 1,
    "net.ipv6.conf.default.forwarding": 1,
    "net.bridge.bridge-nf-call-ip6tables": 1,
  };
  // A kernel that forwards drops the default route that it learnt from a router, unless it is told to keep listening.
  const listening = host.facts.kernelRouterInterfaces.map((name) => [`net/ipv6/conf/${name}/accept_ra`, 2]);
  return [sysctl(host, "kubernetes", { ...Object.fromEntries(listening), ...v4, ...v6 }, { id: "os.sysctl" })];
}

/** CoreDNS forwards to the node's resolvers. Inside its pod a loopback address is itself, and it dies of the loop. */
function resolver(host: Host): Step {
  const sources = ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"] as const;
  const loopback = /^\s*nameserver\s+(127\.|::1\b|0\.0\.0\.0)/;
  const usable = (text = ""): boolean =>
    /^\s*nameserver\s/m.test(text) && !text.split("\n").some((line) => loopback.test(line));
  return step({
    id: "os.resolver",
    probes: {
      plain: fileText(sources[0]),
      resolved: fileText(sources[1]),
      own: fileText(kube.podResolvConf),
      link: light(
        output(
          sh`for path in ${sources}; do [[ ${kube.podResolvConf} -ef $path ]] && echo "$path"; done; [[ ! -L ${kube.podResolvConf} ]] || echo link`,
        ),
      ),
    },
    decide({ plain = "", resolved, own, link }) {
      const summary = "give pods a resolver that is not on loopback";
      const source = usable(plain) ? sources[0] : usable(resolved) ? sources[1] : undefined;
      if (source)
        return link.split("\n").includes(source)
          ? ok
          : {
              kind: "change",
              summary,
              diff: `${kube.podResolvConf} -> ${source}`,
              script: sh`mkdir -p /etc/kubebed; ln -sfn ${source} ${kube.podResolvConf}`,
            };
      const others = replaceLines(plain, (line) => loopback.test(line) || line.startsWith("#"), []);
      // CoreDNS will not start with no resolver at all. The node's own address at worst refuses.
      const text = usable(others) ? others : `${others}\nnameserver ${host.nodeIps[0]}\n`;
      if (!link && own === text) return ok;
      const { diff } = editChange([{ path: kube.podResolvConf, before: own, after: text }]);
      return {
        kind: "change",
        summary,
        diff,
        script: lines(sh`rm -f ${kube.podResolvConf}`, writeFile(kube.podResolvConf, text)),
      };
    },
  });
}

const hostsMark = "# kubebed";

export function apiName(host: Host, cluster: Cluster): Step[] {
  if (kube.hostOf(cluster.endpoint) !== kube.sharedApiName) return [];
  const controlPlanes = cluster.hosts
    .filter((other) => other.controlPlane)
    .sort((a, b) => Number(b.name === host.name) - Number(a.name === host.name));
  const wanted = controlPlanes.map((other) => `${other.nodeIps[0]} ${kube.sharedApiName} ${hostsMark} ${other.name}`);
  const ours = (line: string): boolean =>
    line.includes(` ${kube.sharedApiName} `) && !cluster.absent.some((name) => line.endsWith(`${hostsMark} ${name}`));
  const edit = (text = ""): string => replaceLines(text, ours, wanted);
  // cloud-init writes /etc/hosts anew from its template at each boot.
  const template = `/etc/cloud/templates/hosts.${host.family === "debian" ? "debian" : "redhat"}.tmpl`;
  return [
    editFile("/etc/hosts", edit, { id: "os.api-name", after: erased(host), beyondLimit: true }),
    editFile(template, (text) => text && edit(text), {
      id: "os.api-name-template",
      after: erased(host),
      beyondLimit: true,
    }),
  ];
}

/** The SSH user's kubectl would otherwise send the API's address to the proxy that /etc/environment names. */
function proxyBypass(host: Host, cluster: Cluster): Step[] {
  if (!host.facts.loginProxy.http && !host.facts.loginProxy.https) return [];
  const assignment = /^\s*(?:export\s+)?no_proxy=["']?([^"'\n]*)/i;
  const edit = (text: string | undefined): string | undefined => {
    if (!text || !/^\s*(export\s+)?https?_proxy=/im.test(text)) return text;
    const present = text.split("\n").flatMap((line) => assignment.exec(line)?.[1]?.split(/[\s,]+/) ?? []);
    const value = [...new Set([...present, ...kube.bypassed(host, cluster)])].filter(Boolean).join(",");
    return replaceLines(text, (line) => assignment.test(line), [`no_proxy=${value}`, `NO_PROXY=${value}`]);
  };
  return [editFile("/etc/environment", edit, { id: "os.no-proxy" })];
}

export const os: Role = (host, cluster) => [
  swap(host),
  modules(host, cluster),
  ...forwarding(host, cluster),
  resolver(host),
  ...apiName(host, cluster),
  ...proxyBypass(host, cluster),
];
