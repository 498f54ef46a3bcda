import { blocked, change, light, ok, output, outputLines, step, succeeds, wait } from "../../src/core/decide.js";
import type { Cluster, Host, Role } from "../../src/core/host.js";
import { lines, type Script, sh } from "../../src/core/script.js";
import type { Ref, Step } from "../../src/core/step.js";
import { scratchConfig } from "../../src/kubernetes/scratch-config.js";
import { files } from "../../src/steps/file.js";
import { service, stampPath } from "../../src/steps/service.js";
import { fileText, settle } from "../../src/steps/write.js";
import * as kube from "../common/kube.js";
import { replacePods } from "../common/node.js";
import { having, mark, patchedTargets, renamed } from "../common/pending.js";
import { record } from "../common/probes.js";
import { symptoms } from "../common/refs.js";
import { keepsSwap } from "../host/os.js";
import { staticPodSettings } from "./static-pods.js";

const unitPath = "/etc/systemd/system/kubelet.service";
const environmentFiles = ["/var/lib/kubelet/kubeadm-flags.env", "/etc/default/kubelet", "/etc/sysconfig/kubelet"];

const unitText = (host: Host): string => `[Unit]
Description=kubelet, installed by kubebed
Wants=network-online.target containerd.service
After=network-online.target containerd.service
ConditionPathExists=${kube.kubeletConfigPath}
StartLimitIntervalSec=0

[Service]
${keepsSwap(host) ? "" : "ExecStartPre=-/usr/sbin/swapoff -a\n"}ExecStart=/usr/local/bin/kubelet
Restart=always
RestartSec=2

[Install]
WantedBy=multi-user.target
`;

// It has the name of the drop-in in Kubernetes' own packages, and so replaces that one.
const dropInText = `[Service]
${environmentFiles.map((path) => `EnvironmentFile=-${path}`).join("\n")}
ExecStart=
ExecStart=/usr/local/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf --config=${kube.kubeletConfigPath} $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
`;

/** The settings last applied, by which one that left the inventory is taken out again. */
const appliedPath = `${kube.stateFolder}/kubelet-settings.json`;
type Applied = { version: 1; settings: kube.Settings };

/** With a version after it, says that `kubeadm upgrade` has written the kubelet's files. */
export const upgradedPrefix = `${kube.stateFolder}/upgraded-to-`;

/** The kubelet asks the runtime for its driver only at its start, so it also restarts when containerd's config has moved. */
const watched = {
  restartOn: [kube.kubeletConfigPath, environmentFiles, stampPath("containerd")],
  binaries: ["/usr/local/bin/kubelet"],
  records: [appliedPath, sh`${upgradedPrefix}*`],
};

/** Its ports open before it has read its checkpoints. This socket is made after that. */
const hasStarted = sh`[[ /var/lib/kubelet/device-plugins/kubelet.sock -nt ${stampPath("kubelet")} ]]`;

/** A checkpoint that is corrupt, or of another policy, stops every start. The kubelet works it out again from its pods. */
const dropCheckpoint = sh`if [[ $line =~ start\ (cpu|memory)\ manager\ error ]]; then name=\${BASH_REMATCH[1]}_manager_state
elif [[ $line =~ checkpoint.*[/\ ]([a-z_]+_state) ]]; then name=\${BASH_REMATCH[1]}
else exit 1; fi
rm -v "/var/lib/kubelet/$name"`;

/** Finds `--cgroup-driver` flags with another value than `driver`, as `path:line:text`. A flag beats the config file. */
export const rivalFlags = (driver: string) =>
  light(
    outputLines(sh`for file in ${environmentFiles} {/etc,/run,/usr/lib}/systemd/system/kubelet.service{,.d/*.conf}; do
  [[ -f $file ]] && mapfile -d '' parts <"$file" && [[ \${parts[*]} == *--cgroup-driver* ]] &&
    grep -snHP ${`^[^#]*--cgroup-driver[= ]+(?!["']?${driver}\\b)`} "$file"
done`),
  );

export const pathsOf = (matches: string[]): string[] => [
  ...new Set(matches.map((match) => match.replace(/:\d+:.*/s, ""))),
];

/** Takes the flag out, so that the config file is the one place that sets the driver. */
export const dropFlags = (matches: string[]) =>
  sh`sed -i --follow-symlinks -E ${String.raw`/^\s*#/! s/ ?--cgroup-driver[= ]+("[a-z]*"|'[a-z]*'|[A-Za-z]*)//g`} ${pathsOf(matches)}`;

const flags = ({ cgroupDriver }: Host): Step =>
  step({
    id: "kubelet.flags",
    probes: { rivals: rivalFlags(cgroupDriver) },
    decide: ({ rivals }) =>
      settle(`remove a --cgroup-driver flag that is not ${cgroupDriver}`, {
        apply: [rivals.length > 0 && dropFlags(rivals)],
        afterwards: sh`systemctl daemon-reload`,
        diff: rivals.map((rival) => `- ${rival}`),
      }),
  });

/**
 * On cgroup v1, systemd prunes the folders of the devices controller under kubepods.slice until a unit there needs it,
 * also while the kubelet makes one. That pod then waits 15 s. This slice needs it, and is loaded but never started.
 */
const devicesKept = {
  "/etc/systemd/system/kubepods-devices.slice": "[Slice]\nDevicePolicy=closed\n",
  "/etc/systemd/system/multi-user.target.d/kubebed.conf": "[Unit]\nAfter=kubepods-devices.slice\n",
};

const isPruned = ({ facts, cgroupDriver }: Host): boolean => facts.cgroupVersion === 1 && cgroupDriver === "systemd";

/** What must be in place before kubeadm starts the kubelet. */
export const kubeletUnit: Role = (host) => {
  const unit = files(
    "kubelet.unit",
    {
      [unitPath]: unitText(host),
      [`${unitPath}.d/10-kubeadm.conf`]: dropInText,
      ...(isPruned(host) && !host.facts.marker && devicesKept),
    },
    { keepOriginal: true },
  );
  return [
    flags(host),
    unit,
    service("kubelet", { ...watched, id: "kubelet.enabled", state: "enabled", after: [unit] }),
  ];
};

export const recordSettings = (host: Host, cluster: Cluster) =>
  kube.writeRecord(appliedPath, { version: 1, settings: kube.kubeletSettings(host, cluster) });

/** Equal for settings that differ only in the order of their keys, or in maps that are empty. */
function sorted(value: unknown): string {
  return JSON.stringify(value, (_, item) => {
    if (!item || typeof item !== "object" || Array.isArray(item)) return item;
    const entries = Object.entries(item);
    return entries.length > 0 ? Object.fromEntries(entries.sort()) : undefined;
  });
}

const patchTarget = "kubeletconfiguration";

const hasNewPatches = (host: Host, cluster: Cluster, marker = host.facts.marker): boolean =>
  marker?.state === "finished" && patchedTargets(host, cluster, marker).includes(patchTarget);

/**
 * kubeadm owns this file, so only the keys that kubebed or the user set are held to their values. A JSON patch cannot be
 * undone, so when one has changed, kubeadm writes the file anew.
 */
export function kubeletConfig(host: Host, cluster: Cluster, after: Ref[]): Step {
  const render = (): Script => lines(scratchConfig(host, cluster), sh`dry kubelet-start >&2 && cat out/config.yaml`);
  return step({
    id: "kubelet.config",
    after,
    probes: {
      text: fileText(kube.kubeletConfigPath),
      applied: record<Applied>(appliedPath),
      anew: hasNewPatches(host, cluster) ? output(render()) : light(output(sh`:`)),
    },
    decide({ text, applied, anew }) {
      const current = kube.kubeletConfigIn(text);
      if (!current)
        return blocked({
          code: "kubelet-config-invalid",
          what: `Cannot read ${kube.kubeletConfigPath} on ${host.name}.`,
          cause: "something damaged it during this run.",
          next: "Run the command again; it writes the file anew.",
        });
      const undone = kube.undone(applied?.settings ?? {}, kube.kubeadmDefaults(cluster));
      const base = (anew && kube.fromYaml(anew)) || kube.merged(current, undone);
      const wanted = kube.merged(base, kube.kubeletSettings(host, cluster));
      if (sorted(wanted) === sorted(current)) return ok;
      const inOldOrder = Object.keys({ ...current, ...wanted }).map((key) => [key, wanted[key]]);
      return settle("correct the kubelet's config", {
        files: [{ path: kube.kubeletConfigPath, before: text, after: kube.toYaml(Object.fromEntries(inOldOrder)) }],
        afterwards: recordSettings(host, cluster),
      });
    },
  });
}

/** Correct files do not prove that a process loaded them, and pods keep the driver that they were made under. */
export function liveDriver(host: Host, cluster: Cluster, after: Ref[]): Step {
  const wanted = host.cgroupDriver;
  const next = `kubebed doctor --limit ${host.name}`;
  return step({
    id: "driver.live",
    after,
    // A kubelet in a crash loop is a process now and then, but never gets as far as to listen.
    probes: {
      live: kube.liveDrivers,
      listening: light(succeeds(sh`: </dev/tcp/127.0.0.1/${Number(host.kubeletConfig.healthzPort ?? 10248)}`)),
    },
    decide({ live, listening }) {
      if (!live.kubelet || !live.runtime || !listening) {
        const what = `The ${live.runtime ? "kubelet" : "runtime"} does not stay up on ${host.name}.`;
        const otherwise = {
          code: "node-down",
          what,
          cause: "its service was started, but no such process answers.",
          next,
        };
        return wait("the kubelet to start", 120, otherwise, symptoms(host, cluster));
      }
      if (live.kubelet !== wanted || live.runtime !== wanted)
        return blocked({
          code: "cgroup-mismatch",
          what: `${host.name} must use the ${wanted} driver, but the kubelet uses ${live.kubelet} and containerd uses ${live.runtime}.`,
          cause: `the kubelet's comes from ${live.kubeletSource}.`,
          next,
        });
      if (!live.pods || live.pods === wanted) return ok;
      return change(`replace the pods that still run under ${live.pods}`, replacePods());
    },
  });
}

export const kubeletService = (host: Host, cluster: Cluster, after: Ref[]): Step =>
  service("kubelet", {
    ...watched,
    id: "kubelet.service",
    after,
    ready: hasStarted,
    mend: dropCheckpoint,
    watch: symptoms(host, cluster),
  });

const recordPatches = (host: Host, cluster: Cluster, after: Ref[]): Step =>
  step({
    id: "settings.kubelet",
    after,
    probes: { state: kube.nodeState },
    decide({ state: { marker } }) {
      if (!marker || !hasNewPatches(host, cluster, marker)) return ok;
      const patched = having(host, cluster, marker, [], [patchTarget]);
      return change("record the kubelet's patches", mark(patched, marker.changing));
    },
  });

/** What holds on a node that has joined: its kubelet runs, and has the static pods that the inventory asks for. */
export const kubeletRunning: Role = (host, cluster) => {
  const configured = kubeletConfig(host, cluster, [{ id: "kubeadm.files" }]);
  const inputs = [
    "download.kubelet",
    "kubelet.flags",
    "kubelet.unit",
    "kubelet.enabled",
    "containerd.service",
    "kubeadm.files",
  ].map((id) => ({ id }));
  const running = kubeletService(host, cluster, [configured, ...inputs, ...renamed(host, cluster)]);
  return [
    configured,
    running,
    ...(hasNewPatches(host, cluster) ? [recordPatches(host, cluster, [running])] : []),
    liveDriver(host, cluster, [running]),
    ...staticPodSettings(host, cluster),
  ];
};
