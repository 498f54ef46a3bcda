// When the kubelet, containerd and each system container last started and ended, and what each said as it ended.
// It reads the host alone, so it also works while the API is down.

import { parseJson } from "../core/data.js";
import { probe } from "../core/decide.js";
import { type Records, readRecords, recordTools } from "../core/records.js";
import { sh } from "../core/script.js";
import type { Probe } from "../core/step.js";
import { pickLastError } from "./last-error.js";

/** Times are seconds on the host's clock. */
export interface Life {
  startedAt: number;
  endedAt: number;
}

export interface Component {
  /** A unit's name, or a container's. */
  name: string;
  /** `NAMESPACE/NAME`, for a container. */
  pod?: string;
  /** `starting` is a unit that systemd does not yet count as started. */
  state: "up" | "starting" | "down";
  startedAt: number;
  /** Recent lives that nobody asked to end, oldest first. The kubelet keeps only a container's last. */
  deaths: Life[];
  /** The seconds for which the kubelet holds a dead container back. They double with each death in a row. */
  backOff?: number;
  /** Its last death was by SIGKILL. */
  killed?: boolean;
  lastError: string;
  /** Where all of its log is. */
  log: string;
}

export interface Lives {
  now: number;
  components: Component[];
}

/** Seconds since its last start; NaN where the host has none of that name. */
export const ageOf = ({ now, components }: Lives, wanted: string): number =>
  now - (components.findLast(({ name }) => name === wanted)?.startedAt ?? Number.NaN);

export const systemNamespaces = ["kube-system", "kube-flannel", "calico-system", "tigera-operator"];
const units = ["containerd", "kubelet"];

/** Only a unit that is young or down can be in a loop, and only then is the journal asked. */
const unitLives = sh`
for unit in ${units}; do
  started=$(stat -c %Y "/run/systemd/units/invocation:$unit.service" 2>/dev/null)
  say started "$unit" "$started"
  ((now - \${started:-now} < 90)) || continue
  events=$(timeout 10 journalctl -qb -o short-unix --since "@$((now - 200))" _PID=1 "UNIT=$unit.service")
  say events "$unit" "$events"
  [[ $events =~ .*$'\n'([0-9.]+)[^$'\n']*'Failed with result' ]] || continue
  ended=1; say words "$unit" "$(timeout 10 journalctl -qb -o cat -n 500 --until "@\${BASH_REMATCH[1]}" "_SYSTEMD_UNIT=$unit.service" | last_words)"
done`;

/** containerd keeps each container's times in a file, which costs no fork to read. No back-off is as long as 600 s. */
const containerLives = sh`
root=/var/lib/containerd
while read -r line; do [[ $line =~ ^root\ *=\ *[\"\'](/[^\"\']*) ]] && root=\${BASH_REMATCH[1]}; done 2>/dev/null </etc/containerd/config.toml
for space in ${systemNamespaces}; do for link in /var/log/containers/*_"$space"_*.log; do
  status= name=\${link##*/}
  read -r status 2>/dev/null <"$root/io.containerd.grpc.v1.cri/containers/\${link: -68:64}/status"
  for log in /var/log/pods/"$space"_"\${name%%_*}"_*/*/*.log; do
    [[ $status && $log -ef $link ]] || continue
    say container "$log" "$status"
    [[ $status =~ \"FinishedAt\":([0-9]{10}) ]] && ((now - BASH_REMATCH[1] < 600)) && [[ $status != *'"Unknown"'* ]] || continue
    ended=1; say words "$log" "$(tail -n 500 "$log" | cut -d ' ' -f 4- | last_words)"
  done
done; done
[[ -z $ended ]] || say back-offs '' "$(timeout 10 journalctl -qb -o short-unix --since "@$((now - 100))" -t kubelet | grep -a 'restarting failed container' | tail -n 40)"`;

/** Needs `recordTools`, and sets `$ended` when something has died lately. */
export const livesScript = sh`
last_words() { ${pickLastError}; }
ended=; printf -v now '%(%s)T' -1; say now '' "$EPOCHREALTIME"
${unitLives}
${containerLives}`;

const recordOf = (records: Records, kind: string, key: string): string | undefined =>
  records.all(kind).find((record) => record.key === key)?.value;

function readUnit(records: Records, name: string): Component {
  const started = recordOf(records, "started", name);
  const unit: Component = {
    name,
    state: started ? "up" : "down",
    startedAt: Number(started),
    deaths: [],
    lastError: recordOf(records, "words", name) ?? "",
    log: `journalctl -u ${name}`,
  };
  let [startedAt, starting, stopping] = [0, false, false];
  for (const [, time, text = ""] of (recordOf(records, "events", name) ?? "").matchAll(/^([\d.]+) .*?: (.*)$/gm)) {
    if (/^Start(ing|ed) /.test(text))
      [startedAt, starting, stopping] = [starting ? startedAt : Number(time), text.startsWith("Starting"), false];
    else if (text.startsWith("Stopping ")) [unit.deaths, stopping] = [[], true];
    else if (/Failed with result|Deactivated successfully/.test(text)) {
      if (!stopping) unit.deaths.push({ startedAt, endedAt: Number(time) });
      [starting, startedAt] = [false, 0];
      unit.state = "down";
    }
    if (startedAt > 0 && started) Object.assign(unit, { state: starting ? "starting" : "up", startedAt });
  }
  return unit;
}

const backOffSeconds = (text: string): number =>
  60 * Number(/(\d+)m/.exec(text)?.[1] ?? 0) + Number(/(\d+)s/.exec(text)?.[1]);

function readContainers(records: Records): Component[] {
  type Status = { CreatedAt: number; FinishedAt: number; ExitCode: number };
  const runs = records
    .all("container")
    .flatMap(({ key, value }) => [parseJson<Status>(value) ?? []].flat().map((status) => ({ log: key, ...status })))
    .sort((a, b) => a.CreatedAt - b.CreatedAt);
  const holds = [...(records.one("back-offs") ?? "").split("\n")].flatMap((line) =>
    [...line.matchAll(/back-off (\w+) restarting failed container=(\S+) pod=\S+?\(([\w-]+)\)/g)].map(
      ([, length = "", name, uid]) => ({
        time: Number.parseFloat(line),
        folder: `_${uid}/${name}/`,
        seconds: backOffSeconds(length),
      }),
    ),
  );
  const byFolder = new Map<string, Component>();
  for (const { log, CreatedAt, FinishedAt, ExitCode } of runs) {
    const [, folder = "", space, pod, name = ""] = /^(.*\/([^_/]+)_([^_/]+)_[^/]+\/([^/]+)\/)/.exec(log) ?? [];
    const life = { startedAt: CreatedAt / 1e9, endedAt: FinishedAt / 1e9 };
    const words = recordOf(records, "words", log);
    const backOff =
      words === undefined
        ? undefined
        : holds.findLast((hold) => folder.endsWith(hold.folder) && hold.time >= life.endedAt)?.seconds;
    // An init container or a Job that ends well is not held back.
    const died = words !== undefined && (ExitCode !== 0 || backOff !== undefined);
    const earlier = byFolder.get(folder) ?? { deaths: [], lastError: "", log };
    const last = died
      ? {
          deaths: [life],
          killed: ExitCode === 137,
          lastError: words || `it ended with code ${ExitCode}, and logged nothing`,
          log,
        }
      : earlier;
    byFolder.set(folder, {
      ...last,
      name,
      pod: `${space}/${pod}`,
      state: FinishedAt ? "down" : "up",
      startedAt: life.startedAt,
      backOff,
    });
  }
  return [...byFolder.values()];
}

export function readLives(records: Records): Lives {
  const components = [...units.map((name) => readUnit(records, name)), ...readContainers(records)];
  return { now: Number(records.one("now") ?? 0), components };
}

export const lives: Probe<Lives> = probe(sh`${recordTools}; ${livesScript}; :`, ({ stdout }) =>
  readLives(readRecords(stdout)),
);
