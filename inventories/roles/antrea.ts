// What Antrea's end-to-end tests expect of a node, beyond a cluster. It is also an example of a role of your own.
import {
  type Cluster,
  command,
  file,
  type Host,
  kube,
  lines,
  packages,
  type Role,
  type Step,
  service,
  sh,
} from "kubebed";

const relayPort = 5353;

/** Antrea brings its own Open vSwitch in a pod. The host needs only the tools, and its daemons would fight the pod's. */
function openVswitch(host: Host, cluster: Cluster): Step[] {
  const installed = packages(host, cluster, ["openvswitch-switch", "socat"]);
  const units = ["openvswitch-switch", "ovs-vswitchd", "ovsdb-server"];
  return [installed, ...units.map((unit) => service(unit, { state: "stopped", after: [installed] }))];
}

function unit(name: string, description: string, body: string[]): Step[] {
  const text = `[Unit]\nDescription=${description}\nWants=network-online.target\nAfter=network-online.target\n\n[Service]\n${body.join("\n")}\n\n[Install]\nWantedBy=multi-user.target\n`;
  const saved = file(`/etc/systemd/system/${name}.service`, text);
  return [saved, service(name, { restartOn: [saved] })];
}

/** Traffic to a Service needs some route before it is rewritten. Nothing has to answer at the gateway. */
function ipv6Route(host: Host): Step[] {
  const own = host.nodeIps.find((address) => kube.familyOf(address) === 6);
  if (!own) return [];
  const gateway = own.replace(/[0-9a-f]*$/, "200");
  const start = `ExecStart=ip -6 route replace default via ${gateway} dev ${host.nodeInterface} metric 2048`;
  return unit("antrea-ipv6-route", "A default IPv6 route for Services", [
    "Type=oneshot",
    "RemainAfterExit=yes",
    "Restart=on-failure",
    "RestartSec=3",
    start,
  ]);
}

/** Pods with only IPv6 cannot reach an IPv4 resolver, so CoreDNS asks a relay on the control plane's gateway address. */
function dnsRelay(host: Host, cluster: Cluster): Step[] {
  const gateway = String(host.variable("k8s_antrea_gw_ip") || kube.nthAddress(cluster.podCidrs[0] ?? "", 1));
  const forward = `forward . ${kube.hostPort(gateway, relayPort)}`;
  const relays = ["TCP", "UDP"].flatMap((protocol) =>
    unit(`antrea-dns-${protocol.toLowerCase()}`, `DNS over ${protocol} for IPv6 pods`, [
      `ExecStart=socat -T 10 ${protocol}6-LISTEN:${relayPort},fork,reuseaddr ${protocol}4:127.0.0.53:53`,
      "Restart=always",
    ]),
  );
  const corefile = sh`kube -n kube-system get configmap coredns -o yaml`;
  const edit = sh`${corefile} | sed -E ${`s|forward \\. [^ ]+|${forward}|`} | kube replace -f -
kube -n kube-system rollout restart deployment coredns`;
  const pointed = command("antrea.coredns", lines(kube.apiFunctions, edit), {
    summary: "point CoreDNS at the relay",
    after: [{ id: "api.ready" }, { id: "kubeadm.addons" }],
    unless: lines(kube.apiFunctions, sh`${corefile} | grep -qF ${forward}`),
  });
  return [...relays, pointed];
}

export const beforeJoin: Role = (host, cluster) => [
  ...openVswitch(host, cluster),
  ...ipv6Route(host),
  // The tests run `modprobe --dry-run` as the SSH user, whose PATH on Debian has no sbin.
  command("antrea.modprobe", sh`ln -sfn "$(command -v modprobe)" /usr/local/bin/modprobe`, {
    creates: "/usr/local/bin/modprobe",
  }),
];

const antrea: Role = (host, cluster) =>
  cluster.ipFamily === "v6" && host.name === cluster.lead.name ? dnsRelay(host, cluster) : [];

export default antrea;
