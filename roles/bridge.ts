// The built-in pod network: a bridge on each node, and a route to every other node's pods.
import {
  type Cluster,
  differs,
  editChange,
  fileText,
  type Host,
  kube,
  lines,
  ok,
  on,
  outputLines,
  type Ref,
  type Role,
  restartUnit,
  type Script,
  type Step,
  sh,
  step,
  succeeds,
} from "kubebed";
import { cniConfDir } from "./containerd.js";
import { awaitNode } from "./node.js";
import { erased, registered } from "./refs.js";

export const conflistPath = `${cniConfDir}/00-kubebed.conflist`;
export const networkUnit = "kubebed-network.service";
export const networkScript = "/etc/kubebed/network.sh";
const unitPath = `/etc/systemd/system/${networkUnit}`;
/** containerd skips a file with this ending. `reset` takes it off again. */
export const setAside = ".kubebed-off";

/** containerd loads only the first network by name, so one that sorts before the cluster's own must step aside. */
export function rivalNetworks(host: Host, cluster: Cluster): Step {
  const builtIn = cluster.cni.kind === "bridge";
  return step({
    id: "network.rivals",
    after: erased(host),
    probes: {
      found: outputLines(sh`shopt -s nullglob; printf '%s\n' ${cniConfDir}/*.{conf,conflist,json}`),
      node: kube.nodeState,
    },
    decide({ found, node }) {
      // An add-on names its own file, mostly 05-… or 10-…, so it can be told from a leftover only before the node joins.
      const rivals = found.filter((path) =>
        builtIn ? path < conflistPath : !kube.isMember(node) && path < `${cniConfDir}/11`,
      );
      if (rivals.length === 0) return ok;
      const diff = rivals.map((path) => `${path} -> ${path}${setAside}`).join("\n");
      return {
        kind: "change",
        summary: `set aside ${rivals.join(", ")}`,
        diff,
        script: lines(rivals.map((path) => sh`mv -f ${path} ${path + setAside}`)),
      };
    },
  });
}

function conflist(ranges: string[]): string {
  const ipam = { type: "host-local", ranges: ranges.map((subnet) => [{ subnet }]), dataDir: "/run/kubebed/leases" };
  const plugins = [
    { type: "bridge", bridge: "cni0", isDefaultGateway: true, hairpinMode: true, ipam },
    { type: "portmap", capabilities: { portMappings: true } },
  ];
  return `${JSON.stringify({ cniVersion: "1.0.0", name: "kubebed", plugins }, undefined, 2)}\n`;
}

function bridge(host: Host, cluster: Cluster, after: Ref[]): Step {
  return step({
    id: "network.bridge",
    after,
    probes: {
      nodes: on(cluster.lead, kube.nodes),
      text: fileText(conflistPath),
      addresses: outputLines(sh`[[ -e /sys/class/net/cni0 ]] && ip -o address show dev cni0 scope global`),
    },
    decide({ nodes, text, addresses }) {
      const ranges = kube.nodeNamed(nodes, host.nodeName)?.spec.podCIDRs;
      if (!ranges)
        return awaitNode(
          host,
          cluster,
          "the node to be given a pod range",
          "the controller manager has given it no pod range; pod_cidr may be used up.",
        );
      const gateways = ranges.map((range) => `${kube.nthAddress(range, 1)}/${kube.prefixOf(range)}`);
      // A Node that registered anew gets a new range, and an earlier cluster may have left its bridge.
      const stale = addresses.some((line) => !gateways.some((gateway) => line.includes(` ${gateway} `)));
      const edits = [{ path: conflistPath, before: text, after: conflist(ranges) }].filter(differs);
      if (!stale && edits.length === 0) return ok;
      const change = editChange(edits, `give pods addresses from ${ranges.join(" and ")}`);
      if (!stale) return change;
      const script = lines(
        sh`systemctl stop kubelet`,
        kube.removePods,
        change.script,
        sh`ip link delete cni0; rm -rf /run/kubebed/leases`,
        restartUnit("kubelet"),
      );
      return { ...change, summary: `${change.summary}, and replace the pods of the old range`, script };
    },
  });
}

function rules(cluster: Cluster): { tool: string; table: string; rule: string[] }[] {
  return cluster.podCidrs.flatMap((pods, i) => {
    const list: [string, ...string[]][] = [
      ["nat", "POSTROUTING", "-s", pods, "!", "-d", pods, "-j", "MASQUERADE"],
      // Until kube-proxy has written its rules, a call to a Service would leave the node and hang for 30 s. Refused, it is retried at once.
      ["filter", "FORWARD", "-d", cluster.serviceCidrs[i] ?? "", "-j", "REJECT"],
      // Docker and ufw set the policy of these chains to DROP.
      ["filter", "FORWARD", "-s", pods, "-j", "ACCEPT"],
      ["filter", "FORWARD", "-d", pods, "-j", "ACCEPT"],
      [
        "filter",
        "INPUT",
        "-s",
        pods,
        "-i",
        "cni0",
        "-p",
        "tcp",
        "-m",
        "multiport",
        "--dports",
        `${kube.apiPort},10250`,
        "-j",
        "ACCEPT",
      ],
    ];
    const tool = kube.familyOf(pods) === 6 ? "ip6tables" : "iptables";
    return list.map(([table, ...rule]) => ({
      tool,
      table,
      rule: [...rule.slice(0, -2), "-m", "comment", "--comment", "kubebed", ...rule.slice(-2)],
    }));
  });
}

const unitText = `[Unit]
Description=Routes and packet rules for pods, from kubebed
Wants=network-online.target
After=network-online.target systemd-networkd.service networking.service ufw.service nftables.service firewalld.service
PartOf=systemd-networkd.service networking.service nftables.service
StartLimitIntervalSec=0

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/bash -e ${networkScript}
Restart=on-failure
RestartSec=3

[Install]
WantedBy=multi-user.target
`;

/** Each route as `ip route` prints its start. */
function routesOf(host: Host, cluster: Cluster, nodes: kube.KubeNode[]): string[][] {
  const toPods = nodes
    .filter(({ metadata }) => metadata.name !== host.nodeName)
    .flatMap((node) =>
      (node.spec.podCIDRs ?? []).map((range) => [
        range,
        "via",
        kube.internalIps(node).find((address) => kube.familyOf(address) === kube.familyOf(range)),
      ]),
    )
    .filter((route): route is string[] => route.every(Boolean));
  // The kernel wants some route to a Service's address before it lets kube-proxy's rules rewrite it.
  const unrouted = cluster.serviceCidrs.filter(
    (range) =>
      !host.facts.routes.some(
        ({ destination, family }) => destination === "default" && family === kube.familyOf(range),
      ),
  );
  return [...toPods, ...unrouted.map((range) => [range, "dev", host.nodeInterface])];
}

function applyScript(cluster: Cluster, routes: string[][]): Script {
  return lines(
    rules(cluster).map(
      ({ tool, table, rule }) => sh`${tool} -w -t ${table} -C ${rule} 2>/dev/null || ${tool} -w -t ${table} -A ${rule}`,
    ),
    routes.map((route) => sh`ip route replace ${route} proto ${kube.routeProtocol}`),
  );
}

export function routes(host: Host, cluster: Cluster, after: Ref[]): Step {
  const families = cluster.podCidrs.map(kube.familyOf);
  const wantedRules = rules(cluster);
  const chains = [
    ...new Map(
      wantedRules.map(({ tool, table }) => [
        `${tool} ${table}`,
        sh`${tool} -w -t ${table} -S ${table === "nat" ? "POSTROUTING" : []};`,
      ]),
    ).values(),
  ];
  return step({
    id: "network.routes",
    after,
    beyondLimit: true,
    probes: {
      nodes: on(cluster.lead, kube.nodes),
      script: fileText(networkScript),
      unit: fileText(unitPath),
      enabled: succeeds(sh`[[ -e /etc/systemd/system/multi-user.target.wants/${networkUnit} ]]`),
      live: outputLines(sh`for family in ${families}; do ip -$family route show proto ${kube.routeProtocol}; done`),
      saved: outputLines(sh`${chains}`),
    },
    decide({ nodes, script, unit, enabled, live, saved }) {
      if (!nodes) return awaitNode(host, cluster, "the API server to answer", "the Nodes cannot be read.");
      if (!kube.nodeNamed(nodes, host.nodeName)) return ok;
      const wanted = routesOf(host, cluster, nodes);
      const matches = (line: string, route: string[]): boolean => line.startsWith(`${route.join(" ")} `);
      const strays = live
        .filter((line) => !wanted.some((route) => matches(line, route)))
        .map((line) => line.split(" ")[0] ?? "");
      const inForce =
        wanted.every((route) => live.some((line) => matches(line, route))) &&
        saved.filter((line) => line.includes("--comment kubebed ")).length >= wantedRules.length;
      const apply = applyScript(cluster, wanted);
      const edits = [
        { path: networkScript, before: script, after: `${apply.text}\n` },
        { path: unitPath, before: unit, after: unitText },
      ].filter(differs);
      if (inForce && enabled && strays.length + edits.length === 0) return ok;
      const change = editChange(edits, "route pod traffic, now and at boot");
      return {
        ...change,
        script: lines(
          change.script,
          strays.map((range) => sh`ip route delete ${range} proto ${kube.routeProtocol}`),
          // Run here first, so that a failure shows its own words.
          apply,
          (!enabled || unit !== unitText) && sh`systemctl enable --now ${networkUnit}`,
        ),
      };
    },
  });
}

export const bridgeNetwork: Role = (host, cluster) => [
  bridge(host, cluster, [registered(host)]),
  routes(
    host,
    cluster,
    cluster.hosts.map((other) => ({ id: "network.bridge", host: other.name })),
  ),
];
