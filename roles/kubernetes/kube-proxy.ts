// Gives a live cluster's kube-proxy its mode, its feature gates and the API's endpoint.

import { parseJson } from "../../src/core/data.js";
import { change, fail, ok, step } from "../../src/core/decide.js";
import { diffOf } from "../../src/core/diff.js";
import type { Cluster, Host } from "../../src/core/host.js";
import { lines, type Script, sh } from "../../src/core/script.js";
import type { Step } from "../../src/core/step.js";
import { pickLastError } from "../../src/diagnose/last-error.js";
import * as kube from "../common/kube.js";
import { awaitApi } from "../common/node.js";
import { mark } from "../common/pending.js";
import { inPlainWords } from "./static-pods.js";

const path = "/api/v1/namespaces/kube-system/configmaps/kube-proxy";

/** Holds the ConfigMap's earlier data until every node runs with the new. */
const earlierKey = "kubebed.io/earlier-v1";

type Data = Record<"config.conf" | "kubeconfig.conf", string>;
type ConfigMap = { metadata: { annotations?: Record<string, string> }; data: Data };

const configIn = (data: Data): kube.Settings => kube.fromYaml(data["config.conf"]) ?? {};

/** Its other fields may be somebody's edits, and stay. */
function wantedData(data: Data, { kubeProxyMode: mode, featureGates, endpoint }: Cluster): Data {
  const config = configIn(data);
  const gates = (all: unknown): string => `${Object.entries(all ?? {}).sort()}`;
  const patches: kube.Settings[] = [
    ...(config.mode === mode ? [] : [{ mode, ...(mode === "ipvs" && { ipvs: { strictARP: true } }) }]),
    ...(gates(config.featureGates) === gates(featureGates) ? [] : [{ featureGates: null }, { featureGates }]),
  ];
  return {
    "config.conf": patches.length > 0 ? kube.toYaml(patches.reduce(kube.merged, config)) : data["config.conf"],
    "kubeconfig.conf": data["kubeconfig.conf"].replace(/server: .*/, `server: https://${endpoint}`),
  };
}

const store = (data: Data, earlier: Data | null): Script =>
  kube.orExplain(
    kube.apiSend("PATCH", path, {
      metadata: { annotations: { [earlierKey]: earlier && JSON.stringify(earlier) } },
      data,
    }),
  );

/**
 * `replace NODE` succeeds when that node's new pod has stayed up. A kube-proxy that starts removes the rules of the other
 * modes, except between iptables and ipvs.
 */
const replaceFunction = (cleansUp: boolean): Script => sh`pods() {
  kube -n kube-system "$1" pod -l k8s-app=kube-proxy --field-selector "spec.nodeName=$2" "\${@:3}"
}
replace() {
  local deadline=$((SECONDS + 240)) since= pod restarts started reason
  ${cleansUp ? sh`kube -n kube-system exec --request-timeout=30s "$(pods get "$1" -o name)" -- kube-proxy --cleanup &>/dev/null || true` : sh`:`}
  cause=$(pods delete "$1" --timeout=120s 2>&1) || return 1
  while ((SECONDS < deadline)); do
    sleep 1
    read -r pod restarts started reason <<<"$(pods get "$1" -o jsonpath='{range .items[*]}{.metadata.name} {range .status.containerStatuses[*]}{.restartCount} {.started} {.state.waiting.message}{end}{end}')"
    cause="its pod does not start. $reason"
    if ((\${restarts:-0} > 0)); then
      # The kubelet soon removes the container that died first, and says so in place of its log.
      for _ in {1..20}; do
        sleep 1
        cause=$({ kube -n kube-system logs "$pod" --previous; kube -n kube-system logs "$pod"; } 2>/dev/null | grep -av '^unable to retrieve' | ${pickLastError}) || true
        [[ ! $cause ]] || return 1
      done
      cause="its pod keeps ending, and its log cannot be read: $(kube -n kube-system logs "$pod" 2>&1 | tail -n 1)"
      return 1
    fi
    [[ $started == true ]] || { since=; continue; }
    ((SECONDS - \${since:=$SECONDS} < 5)) || return 0
  done
  return 1
}`;

function roll(nodes: kube.KubeNode[], earlier: Data, wanted: Data): Script {
  const modes = [configIn(earlier).mode, configIn(wanted).mode];
  const named = (isReady: boolean): string[] =>
    nodes.filter((node) => kube.isReady(node) === isReady).map(({ metadata }) => metadata.name);
  const takenBack = fail({
    code: "system-pod-crash",
    what: sh`"kube-proxy does not return on $node with the new settings. They were taken back, and $result."`,
    cause: sh`"\${first_cause//[$'\t\n']/ }"`,
    next: "Correct kube_proxy_mode or feature_gates, and run the command again.",
  });
  return lines(
    [kube.apiFunctions, replaceFunction(modes.includes("ipvs") && modes[0] !== modes[1]), store(wanted, earlier)],
    sh`begun=()
for node in ${named(true)}; do
  echo "Restarting kube-proxy on $node"; begun=("$node" "\${begun[@]}")
  replace "$node" && continue
  first_cause=$cause result='it runs as before'
  ${store(earlier, earlier)}
  for other in "\${begun[@]}"; do replace "$other" || result="yet it is still down on $other"; done
  ${store(earlier, null)}
  ${takenBack}
done
for node in ${named(false)}; do pods delete "$node" --wait=false; done`,
    store(wanted, null),
  );
}

export function proxySettings(host: Host, cluster: Cluster): Step {
  const nodes = cluster.hosts.filter(({ facts }) => facts.marker);
  return step({
    id: "settings.kube-proxy",
    after: [{ id: "api.ready" }],
    behind: nodes.flatMap(({ name }) => ["packages", "os.modules"].map((id) => ({ id, host: name }))),
    serial: "kube-proxy",
    probes: { state: kube.nodeState, map: kube.apiObject<ConfigMap>(path), nodes: kube.nodes },
    decide({ state: { marker }, map, nodes }) {
      if (!nodes) return awaitApi(`Cannot read kube-proxy's settings on ${host.name}.`, "its API server is silent.");
      // kubeadm.addons makes a deleted one anew.
      if (!map || !marker) return ok;
      const unfinished = parseJson<Data>(map.metadata.annotations?.[earlierKey]);
      const earlier = unfinished ?? map.data;
      const wanted = wantedData(earlier, cluster);
      const files = (Object.keys(wanted) as (keyof Data)[]).filter((name) => wanted[name] !== earlier[name]);
      if (!unfinished && files.length === 0) return ok;
      const plain = (name: keyof Data, data: Data): string => kube.toYaml(kube.fromYaml(data[name]));
      return change(
        "restart kube-proxy with the new settings, one node at a time",
        lines(mark(marker, "unpublished"), roll(nodes, earlier, wanted)),
        {
          diff: files.map((name) => diffOf(name, plain(name, earlier), plain(name, wanted))).join("\n") || undefined,
          timeoutSeconds: 600 + 300 * nodes.length,
          inquiry: inPlainWords,
        },
      );
    },
  });
}
