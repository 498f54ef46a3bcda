// The packet rules of the built-in network, and the unit that puts them and the routes back at boot.

import { light, output, step } from "../../src/core/decide.js";
import type { Cluster, Host } from "../../src/core/host.js";
import { lines, type Script, sh } from "../../src/core/script.js";
import type { Probe, Step } from "../../src/core/step.js";
import { fileText, settle } from "../../src/steps/write.js";
import * as kube from "../common/kube.js";
import { exists } from "../common/probes.js";
import { erased, isLead } from "../common/refs.js";
import { iptablesFor } from "./tunnel.js";

export const networkUnit = "kubebed-network.service";

export const rulesScript = "/etc/kubebed/network-rules.sh";

export const routesScript = "/etc/kubebed/network-routes.sh";

const unitPath = `/etc/systemd/system/${networkUnit}`;

/** Made by hand, because `systemctl enable` would cost a reload of all units. */
const bootLink = `/etc/systemd/system/multi-user.target.wants/${networkUnit}`;

const keeperUnit = "kubebed-network-keeper.service";
const managers = ["systemd-networkd.service", "NetworkManager.service", "firewalld.service"];

/** Where the parts of keeper.ts's service lie. */
export const keeper = {
  unit: keeperUnit,
  unitPath: `/etc/systemd/system/${keeperUnit}`,
  script: "/etc/kubebed/network-keeper.sh",
  managers,
  links: managers.map((name) => `/etc/systemd/system/${name}.wants/${keeperUnit}`),
};

export const removeRouting = sh`[[ ! -L /run/systemd/units/invocation:${keeperUnit} ]] || systemctl stop ${keeperUnit}
[[ ! -e ${unitPath} ]] || systemctl stop ${networkUnit}
rm -f ${[...keeper.links, keeper.unitPath, keeper.script, bootLink, unitPath, rulesScript, routesScript]}
rmdir ${managers.map((name) => `/etc/systemd/system/${name}.wants`)} 2>/dev/null || true`;

/** PartOf runs it again after a restart of anything that flushes routes or rules. */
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

/** Each as its table, its match and its target. */
const rulesFor = (pods: string, services = ""): [string, string, string][] => [
  ["nat", `POSTROUTING -s ${pods} ! -d ${pods}`, "MASQUERADE"],
  // Until kube-proxy has written its rules, a call to a Service would leave the node and hang for 30 s. Refused, it is retried at once.
  ["filter", `FORWARD -d ${services}`, "REJECT"],
  // Docker and ufw set the policy of these chains to DROP.
  ["filter", `FORWARD -s ${pods}`, "ACCEPT"],
  ["filter", `FORWARD -d ${pods}`, "ACCEPT"],
  ["filter", `INPUT -s ${pods} -i cni0 -p tcp -m multiport --dports ${kube.apiPort},10250`, "ACCEPT"],
];

const listRules = ({ podCidrs }: Cluster): Probe<string> =>
  light(
    output(
      sh`for tool in ${podCidrs.map(iptablesFor)}; do hash "$tool" && { echo "$tool"; $tool -w -t nat -S POSTROUTING; $tool -w -S; }; done`,
    ),
  );

const isOwn = (rule: string): boolean => rule.includes("--comment kubebed ");
const rejectsAll = String.raw`^-A \S+( -m comment --comment (\S+|"[^"]*"))? -j (REJECT|DROP)`;

/** Some images end a chain with a rule that rejects all the rest. `hides` says that rules of kubebed's follow it. */
function ending(listed: string, tool: string, chain: string): "open" | "closed" | "hides" {
  const own = listed.split(/^(?=ip6?tables$)/m).find((part) => part.startsWith(`${tool}\n`)) ?? "";
  const rules = own.split("\n").filter((rule) => rule.startsWith(`-A ${chain} `));
  const last = rules.findLastIndex((rule) => !isOwn(rule));
  if (!new RegExp(rejectsAll).test(rules[last] ?? "")) return "open";
  return last < rules.length - 1 ? "hides" : "closed";
}

/** Rules go last, so that the host's own come first, but ahead of one that rejects all the rest. */
const rulesOf = ({ podCidrs, serviceCidrs }: Cluster, listed: string): { add: Script; move?: Script }[] =>
  podCidrs.flatMap((pods, i) =>
    rulesFor(pods, serviceCidrs[i]).map(([table, match, target]) => {
      const tool = sh`${iptablesFor(pods)} -w -t ${table}`;
      const rule = `${match} -m comment --comment kubebed -j ${target}`.split(" ");
      const [chain = "", ...rest] = rule;
      const end = ending(listed, iptablesFor(pods), chain);
      const place = sh`"$(${tool} -S ${chain} | grep ^-A | { cat; echo -A - -j DROP; } | grep -nE ${rejectsAll} | sed -n '1s/:.*//p')"`;
      const put = end === "open" ? sh`-A ${rule}` : sh`-I ${chain} ${place} ${rest}`;
      return {
        add: sh`${tool} -C ${rule} 2>/dev/null || ${tool} ${put}`,
        move: end === "hides" ? sh`${tool} -D ${rule} 2>/dev/null || true` : undefined,
      };
    }),
  );

/** They need nothing from the cluster, so they are in force before its first pod. */
export function packetRules(host: Host, cluster: Cluster): Step {
  const start = sh`ln -sfn ${unitPath} ${bootLink}; systemctl start --no-block ${networkUnit}`;
  return step({
    id: "network.rules",
    after: erased(host),
    behind: [{ id: "packages" }],
    // All wait for an erased lead's init, which makes no pod that needs them.
    overlap: host.erasing && isLead(host, cluster),
    probes: {
      saved: fileText(rulesScript),
      unit: fileText(unitPath),
      enabled: exists(bootLink),
      live: listRules(cluster),
    },
    decide({ saved, unit, enabled, live }) {
      const rules = rulesOf(cluster, live);
      const wanted = lines(rules.map(({ add }) => add));
      return settle("let pod traffic through, now and at boot", {
        files: [
          { path: rulesScript, before: saved, after: `${wanted.text}\n` },
          { path: unitPath, before: unit, after: unitText },
        ],
        apply: [
          unit !== undefined && unit !== unitText && sh`systemctl daemon-reload`,
          ...rules.map(({ move }) => move),
        ],
        drifted: live.split("\n").filter(isOwn).length < rules.length || !enabled,
        // The rules are applied here and not through the unit, so that a failure shows its own words.
        afterwards: lines(wanted, start),
      });
    },
  });
}
