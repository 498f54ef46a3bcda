// What carries the built-in network's traffic off the node: packet rules, and a route to every other node's pods.
import {
  type Cluster,
  differs,
  editChange,
  fileText,
  type Host,
  kube,
  light,
  lines,
  ok,
  on,
  outputLines,
  type Ref,
  type Step,
  sh,
  step,
  succeeds,
} from "kubebed";
import { awaitNode } from "./node.js";
import { erased } from "./refs.js";

const networkUnit = "kubebed-network.service";
export const rulesScript = "/etc/kubebed/network-rules.sh";
const routesScript = "/etc/kubebed/network-routes.sh";
const unitPath = `/etc/systemd/system/${networkUnit}`;
/** Made by hand, because `systemctl enable` would cost a reload of all units. */
const bootLink = `/etc/systemd/system/multi-user.target.wants/${networkUnit}`;

export const removeRouting = sh`[[ ! -e ${unitPath} ]] || systemctl stop ${networkUnit}
rm -f ${[bootLink, unitPath, rulesScript, routesScript]}`;

// PartOf runs it again after a restart of anything that flushes routes or rules.
const unitText = `[Unit]
Description=Routes and packet rules for pods, from kubebed
Wants=network-online.target
After=network-online.target systemd-networkd.service networking.service ufw.service nftables.service firewalld.service
PartOf=systemd-networkd.service networking.service nftables.service
StartLimitIntervalSec=0

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/bash -ec ". ${rulesScript}; [[ ! -e ${routesScript} ]] || . ${routesScript}"
Restart=on-failure
RestartSec=3

[Install]
WantedBy=multi-user.target
`;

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

/** They need nothing from the cluster, so they are in force before its first pod. */
export function packetRules(host: Host, cluster: Cluster): Step {
  const wanted = rules(cluster);
  const apply = lines(
    wanted.map(
      ({ tool, table, rule }) => sh`${tool} -w -t ${table} -C ${rule} 2>/dev/null || ${tool} -w -t ${table} -A ${rule}`,
    ),
  );
  const tools = [...new Set(wanted.map(({ tool }) => tool))];
  return step({
    id: "network.rules",
    after: erased(host),
    behind: [{ id: "packages" }],
    probes: {
      script: fileText(rulesScript),
      unit: fileText(unitPath),
      enabled: light(succeeds(sh`[[ -e ${bootLink} ]]`)),
      live: light(
        outputLines(sh`for tool in ${tools}; do hash $tool && { $tool -w -t nat -S POSTROUTING; $tool -w -S; }; done`),
      ),
    },
    decide({ script, unit, enabled, live }) {
      const inForce = live.filter((line) => line.includes("--comment kubebed ")).length >= wanted.length;
      const edits = [
        { path: rulesScript, before: script, after: `${apply.text}\n` },
        { path: unitPath, before: unit, after: unitText },
      ].filter(differs);
      if (inForce && enabled && edits.length === 0) return ok;
      const change = editChange(edits, "let pod traffic through, now and at boot");
      const reload = unit !== undefined && unit !== unitText && sh`systemctl daemon-reload`;
      // The rules are applied here and not through the unit, so that a failure shows its own words.
      return {
        ...change,
        script: lines(
          change.script,
          apply,
          reload,
          sh`ln -sfn ${unitPath} ${bootLink}; systemctl start --no-block ${networkUnit}`,
        ),
      };
    },
  });
}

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

export function routes(host: Host, cluster: Cluster, after: Ref[]): Step {
  return step({
    id: "network.routes",
    after,
    beyondLimit: true,
    probes: {
      nodes: on(cluster.lead, kube.nodes),
      script: fileText(routesScript),
      live: light(
        outputLines(
          sh`for family in ${cluster.podCidrs.map(kube.familyOf)}; do ip -$family route show proto ${kube.routeProtocol}; done`,
        ),
      ),
    },
    decide({ nodes, script, live }) {
      if (!nodes) return awaitNode(host, cluster, "the API server to answer", "the Nodes cannot be read.");
      if (!kube.nodeNamed(nodes, host.nodeName)) return ok;
      const wanted = routesOf(host, cluster, nodes);
      const matches = (line: string, route: string[]): boolean => line.startsWith(`${route.join(" ")} `);
      const strays = live
        .filter((line) => !wanted.some((route) => matches(line, route)))
        .map((line) => line.split(" ")[0] ?? "");
      const inForce = wanted.every((route) => live.some((line) => matches(line, route)));
      const apply = lines(wanted.map((route) => sh`ip route replace ${route} proto ${kube.routeProtocol}`));
      const edits = [{ path: routesScript, before: script, after: `${apply.text}\n` }].filter(differs);
      if (inForce && strays.length + edits.length === 0) return ok;
      const change = editChange(edits, "route to the other nodes' pods, now and at boot");
      return {
        ...change,
        script: lines(
          change.script,
          strays.map((range) => sh`ip route delete ${range} proto ${kube.routeProtocol}`),
          apply,
        ),
      };
    },
  });
}
