import { stateFolder } from "../cluster/marker.js";
import { withProxy } from "../cluster/proxy.js";
import { fail, light, ok, probe, step } from "../core/decide.js";
import type { Cluster, Host } from "../core/host.js";
import { lines, type Script, sh } from "../core/script.js";
import type { Probe, Step } from "../core/step.js";
import { type Placement, placed } from "./options.js";

export interface DownloadOptions extends Placement {
  url: string;
  /** The file to write or, with `unpack`, the folder to unpack into. */
  path: string;
  /** The SHA-256 digest, or the URL of a file that lists it. Without one, only TLS vouches for the content. */
  sha256?: string;
  /** The download is a tar archive. */
  unpack?: boolean;
  mode?: string;
  /** What is installed; the URL by default. The same thing from another mirror is not fetched again. */
  identity?: string;
  /** Tells the user how to point at another source. */
  advice?: string;
}

export interface Installed {
  identity: string;
  sha256: string;
  intact: boolean;
}

/** A format version, the identity and the download's digest; `.sums` and `.stat` beside it describe the files. */
const recordOf = (name: string): string => `${stateFolder}/installed/${encodeURIComponent(name)}`;

/** Any write moves a file's ctime, which no program can set. So the files are hashed only when that has moved. */
const statFiles = sh`stat -c '%n %s %a %.Z' -- "\${paths[@]}"`;

/** All records at once, since one `stat` costs as much for one file as for twenty. */
const readRecords = sh`records=() paths=() now=
for record in ${recordOf("")}*.sums; do
  [[ -f \${record%.sums} ]] && mapfile -t listed <"$record" && records+=("\${record%.sums}") paths+=("\${listed[@]#*  }")
done
((\${#paths[@]} == 0)) || now=$(${statFiles})
for record in "\${records[@]}"; do
  before= head=; IFS= read -rd '' before <"$record.stat"; IFS= read -rd '' head <"$record"
  [[ $before && $'\n'$now$'\n' == *$'\n'"$before"* ]] || {
    mapfile -t paths <"$record.sums"; paths=("\${paths[@]#*  }")
    [[ $(${statFiles} | sed 's/ [^ ]*$//') == "$(sed 's/ [^ ]*$//' "$record.stat")" ]] && sha256sum --status -c "$record.sums"
  }
  printf '%s\n%s\n%s\0' "$record" $? "$head"
done`;

export function installed(name: string): Probe<Installed | undefined> {
  return light(
    probe(readRecords, ({ stdout }) => {
      const records = stdout.split("\0").map((text) => text.split("\n"));
      const [, code, version, identity = "", sha256 = ""] = records.find(([path]) => path === recordOf(name)) ?? [];
      return version === "1" ? { identity, sha256, intact: code === "0" } : undefined;
    }),
  );
}

/** Removes what `download` installed under this name. */
export function uninstall(name: string): Script {
  return sh`record=${recordOf(name)}
cut -c 67- "$record.sums" | xargs -rd '\n' rm -f --
rm -f "$record" "$record.sums" "$record.stat"`;
}

function fetchScript(name: string, host: Host, { url, sha256, advice = "Check the URL." }: DownloadOptions): Script {
  const what = `Cannot download ${name} on ${host.name}.`;
  const expected = /^[0-9a-f]{64}$/i.test(sha256 ?? "")
    ? sh`expected=${sha256?.toLowerCase() ?? ""}`
    : sh`fetch ${sha256 ?? ""} "$work/sums"
expected=$(awk -v name=${url.slice(url.lastIndexOf("/") + 1)} '{ sub(/\r$/, ""); sub(/^\*|.*\//, "", $2) }
  length($1) == 64 && $1 !~ /[^0-9a-fA-F]/ && ($2 == "" || $2 == "-" || $2 == name) { print tolower($1); exit }' "$work/sums")
[[ $expected ]] || ${fail({ code: "checksum-missing", what, cause: `${sha256} holds no SHA-256 checksum for it.`, next: advice })}`;
  return lines(
    // The URL goes in on stdin, because it may hold a password.
    sh`fetch() {
  local quoted=\${1//\\/\\\\}
  said=$(printf 'url = "%s"\n' "\${quoted//\"/\\\"}" |
    curl -fsSLg --retry 2 --connect-timeout 15 --speed-limit 1024 --speed-time 60 -K - -o "$2" 2>&1) ||
    ${fail({ code: "download-failed", what, cause: sh`"$1: \${said##*curl: }"`, next: advice })}
}`,
    sha256 !== undefined && expected,
    sh`fetch ${url} "$work/file"
digest=$(sha256sum <"$work/file"); digest=\${digest%% *}`,
    sha256 !== undefined &&
      sh`[[ $digest == "$expected" ]] || ${fail({
        code: "checksum-mismatch",
        what: `The checksum of ${name} is wrong on ${host.name}, so it was not installed.`,
        cause: sh`${url}" has SHA-256 $digest ($(stat -c %s "$work/file") bytes), but $expected is expected. The file is cut off or altered."`,
        next: `Mend the file at its source. ${advice}`,
      })}`,
  );
}

function installScript({ path, unpack, mode = "0644" }: DownloadOptions): Script {
  if (!unpack)
    return sh`chmod ${mode} "$work/file"
mv -fT "$work/file" ${path}
paths=(${path})
printf '%s  %s\n' "$digest" ${path} >"$record.sums"`;
  // Each file is moved into place whole, so a running program or a kill never meets half of one.
  return sh`mkdir "$work/tree"
tar -C "$work/tree" --no-same-owner -xf "$work/file"
paths=()
while IFS= read -rd '' member; do
  target=${path}/$member
  [[ -d \${target%/*} ]] || mkdir -p "\${target%/*}"
  mv -fT "$work/tree/$member" "$target"
  [[ -L $target ]] || paths+=("$target")
done < <(find "$work/tree" ! -type d -printf '%P\0')
sha256sum -- "\${paths[@]}" >"$record.sums"`;
}

/** A file or an archive from a URL, fetched by the host and checked before it is put in place. */
export function download(host: Host, cluster: Cluster, name: string, options: DownloadOptions): Step {
  const { path, unpack, sha256 } = options;
  const identity =
    options.identity ?? `${options.url.replace(/\/\/[^/]*@/, "//")} ${path} ${options.mode ?? ""}`.trim();
  const pinned = /^[0-9a-f]{64}$/i.test(sha256 ?? "") ? sha256?.toLowerCase() : undefined;
  const folder = unpack ? path : path.slice(0, path.lastIndexOf("/"));
  return step({
    ...placed(`download:${name}`, options),
    probes: { found: installed(name) },
    decide({ found }) {
      const same = found?.identity === identity && (!pinned || found.sha256 === pinned);
      if (same && found.intact) return ok;
      return {
        kind: "change",
        summary: same ? `replace the damaged ${name}` : `download ${name}`,
        diff: [...(found && !same ? [`- ${found.identity}`] : []), `+ ${options.url}`].join("\n"),
        timeoutSeconds: 1800,
        script: lines(
          withProxy(host, cluster),
          sh`record=${recordOf(name)} work=${`${folder}/.kubebed-${encodeURIComponent(name)}`}
rm -rf "$work"; mkdir -p "$work" "\${record%/*}"
trap 'rm -rf "$work"' EXIT`,
          fetchScript(name, host, options),
          sh`rm -f "$record"`,
          installScript(options),
          sh`${statFiles} >"$record.stat"
printf '1\n%s\n%s\n' ${identity} "$digest" >"$record"`,
        ),
      };
    },
  });
}
