// Gives a live control plane's components their flags, feature gates and patches.

import { argsSettings } from "../../src/cluster/setting-classes.js";
import { change, fail, ok, step } from "../../src/core/decide.js";
import type { Cluster, Host, Role } from "../../src/core/host.js";
import type { Component } from "../../src/core/local-files.js";
import { lines, type Script, sh } from "../../src/core/script.js";
import type { Change, Step } from "../../src/core/step.js";
import { decisive } from "../../src/diagnose/causes.js";
import { components, type Manifest, manifestOf, manifests, manifestsFolder } from "../../src/diagnose/manifests.js";
import { renderManifest, scratchConfig } from "../../src/kubernetes/scratch-config.js";
import { replacedFolder } from "../../src/steps/take-back.js";
import * as kube from "../common/kube.js";
import { changedComponents, having, isPending, mark, settingsDiff } from "../common/pending.js";
import { cutHungCalls } from "./shortcuts.js";
import { earlierFolder, trialFunctions } from "./static-pod-trial.js";

const serial = "control-plane";

/** Each of four components may take minutes to fail, and as long to come back. */
const timeoutSeconds = 2400;

/** A trial that a power cut or a time limit ended. Nobody saw those manifests work. */
const unfinished = (host: Host): Step =>
  step({
    id: "settings.take-back",
    serial,
    probes: { state: kube.nodeState },
    decide({ state: { marker } }) {
      if (marker?.changing !== "trial") return ok;
      const script = lines(
        trialFunctions(host.nodeName),
        sh`put_back; all_return || echo "$cause"`,
        mark(marker, "unpublished"),
        sh`rm -rf ${earlierFolder}`,
      );
      return change("take back the manifests of a change that was cut off", script, { timeoutSeconds });
    },
  });

/** Those that still run as a lone control plane's do, though there are to be several. */
function stillLone(host: Host, cluster: Cluster, found: Manifest[]): Component[] {
  if (kube.isAlone(cluster)) return [];
  const has = (name: Component, flag: string): boolean =>
    found.some(({ path, text }) => path === manifestOf(name) && text.includes(`- --${flag}\n`));
  const isUsers = JSON.stringify([host.kubeadmPatches, cluster.componentArgs]).includes("leader-elect");
  const elects = !isUsers || cluster.hosts.some((one) => one.controlPlane && one !== host);
  const hurries = !kube.timesEtcd(cluster) && has("etcd", `election-timeout=${kube.loneEtcd["election-timeout"]}`);
  return [
    ...(hurries ? (["etcd"] as const) : []),
    ...(["kube-controller-manager", "kube-scheduler"] as const).filter(
      (name) => elects && has(name, "leader-elect=false"),
    ),
  ];
}

/** One script replaces, judges and goes back, so a killed run leaves a control plane that works. */
function trial(host: Host, cluster: Cluster, due: string[], before: kube.LiveMarker, after: kube.LiveMarker): Script {
  const takenBack = fail({
    code: "control-plane-crash",
    what: sh`"$name does not return on "${host.name}" with the new settings. They were taken back, and $result."`,
    cause: sh`"$first_cause"`,
    next: `Correct the setting behind that error, and run the command again. The host keeps the rejected manifest in ${replacedFolder}.`,
  });
  return lines(
    scratchConfig(host, cluster),
    due.map(renderManifest),
    trialFunctions(host.nodeName),
    sh`if has_cluster; then had_cluster=yes; fi
rm -rf ${earlierFolder}; install -dm 700 ${earlierFolder}`,
    mark(before, "trial"),
    cutHungCalls(host),
    sh`trap 'put_back; exit 1' TERM
for name in ${due}; do
  [[ $(<"out/$name.yaml") != "$(<${manifestsFolder}/"$name.yaml")" ]] || continue
  echo "Restarting $name"; swap "$name" "out/$name.yaml"
  returns "$name" != "$(<${earlierFolder}/"$name.uid")" && continue
  first_cause=$cause result='it runs as before'
  echo "Taking $name back"; put_back
  all_return || result='yet the control plane is still down'
  ${mark(before, before.changing)}
  rm -rf ${earlierFolder}
  ${takenBack}
done
trap - TERM; sync ${manifestsFolder}`,
    mark(after, "unpublished"),
    sh`rm -rf ${earlierFolder}`,
  );
}

/** A log's line without its header. */
export const inPlainWords: Change["inquiry"] = {
  probes: {},
  explain: (_, failure) => ({ ...failure, cause: decisive(failure.cause) }),
};

export const staticPodSettings: Role = (host, cluster) => {
  if (!host.controlPlane || !isPending(host, cluster)) return [];
  const takenBack = unfinished(host);
  const replaced = step({
    id: "settings.control-plane",
    after: [{ id: "kubeadm.files" }, takenBack],
    serial,
    probes: { state: kube.nodeState, found: manifests },
    decide({ state: { marker }, found }) {
      if (!marker) return ok;
      const changed: string[] = [...changedComponents(host, cluster, marker), ...stillLone(host, cluster, found)];
      const due = components.filter((name) => changed.includes(name));
      if (due.length === 0) return ok;
      const after = having(host, cluster, marker, ["feature_gates", ...Object.values(argsSettings)], components);
      return change(`restart ${due.join(", ")} with the new settings`, trial(host, cluster, due, marker, after), {
        diff: settingsDiff(marker, after) || undefined,
        timeoutSeconds,
        explain: kube.explainKubeadm,
        inquiry: inPlainWords,
      });
    },
  });
  return [takenBack, replaced];
};
