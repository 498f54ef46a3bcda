// Reading and replacing files on a host: the parts that file steps are made of.
import { change, light, ok, probe, type Reviewing } from "../core/decide.js";
import { diffOf } from "../core/diff.js";
import { lines, type Script, sh, type Word } from "../core/script.js";
import type { Change, Decision } from "../core/step.js";
import { obstacleReview, refuseObstacle, tellObstacle } from "./obstacles.js";

export interface FileOptions {
  /** Octal, such as "0600" or 0o600. Without it a file keeps its mode, and a new one gets 0644. */
  mode?: string | number;
  /** `user` or `user:group`. */
  owner?: string;
}

export interface Edit extends FileOptions {
  path: string;
  before: string | undefined;
  /** Undefined removes the file. */
  after: string | undefined;
}

export const octal = (mode: FileOptions["mode"]): string | undefined =>
  typeof mode === "number" ? mode.toString(8).padStart(4, "0") : mode;

/** A file's text, or undefined. A step that asks it is blocked when it would write to what is no regular file. */
export function fileText(path: string): Reviewing<string | undefined> {
  // Builtins only, since a run reads dozens of files. `read` succeeds only when it meets a NUL, as a power cut leaves.
  const script = sh`if [[ ! -f ${path} ]]; then ${tellObstacle(path)}
elif IFS= read -rd '' text <${path}; then cat -- ${path}; else printf %s "$text"; fi`;
  const text = probe(script, ({ code, stdout }) => (code === 0 ? stdout : undefined));
  return { ...light(text), review: light(obstacleReview(path, script)) };
}

/** Prints the new text. A kept line that was not UTF-8 is copied from the old file, so that its bytes stay. */
export function print(path: string, text: string, before = ""): Script {
  if (!/[\0\uFFFD]/.test(before)) return sh`printf %s ${text}`;
  const old = before.split("\n").map((line) => (/[\0\uFFFD]/.test(line) ? line : undefined));
  return lines(
    text.split(/(?<=\n)/).map((line) => {
      const number = old.indexOf(line.replace(/\n$/, "")) + 1;
      // Two lines with different stray bytes can read alike.
      if (number > 0) old[number - 1] = undefined;
      return number > 0 ? sh`sed -n ${`${number}p`} ${path} | sed '$a\'` : sh`printf %s ${line.replaceAll("\0", "")}`;
    }),
  );
}

/** Replaces a regular file in one step, through any symbolic link. */
export function writeFile(path: string, text: string, options: FileOptions & { before?: string } = {}): Script {
  return replaceFile(path, print(path, text, options.before), options);
}

/** As `writeFile`, with what `content` prints. */
export function replaceFile(path: Word, content: Script, options: FileOptions): Script {
  const mode = octal(options.mode);
  return lines(
    refuseObstacle(path),
    sh`target=${path}
[[ $target == /* && ! -L $target && -d \${target%/*}/ ]] || target=$(readlink -m -- "$target")
[[ -d \${target%/*}/ ]] || mkdir -p -- "\${target%/*}"
[[ ! -e $target.kubebed-new && ! -L $target.kubebed-new ]] || rm -- "$target.kubebed-new"
(umask 077; set -C; {
${content}
} >"$target.kubebed-new")
if [[ -e $target ]]; then chown --reference="$target" "$target.kubebed-new"; fi`,
    mode
      ? sh`chmod ${mode} "$target.kubebed-new"`
      : sh`if [[ -e $target ]]; then chmod --reference="$target" "$target.kubebed-new"; else chmod "\${new_mode:-644}" "$target.kubebed-new"; fi`,
    options.owner !== undefined && sh`chown -- ${options.owner} "$target.kubebed-new"`,
    // In a container /etc/hosts is a mount point, which can be written but not replaced.
    sh`mv -fT "$target.kubebed-new" "$target" 2>/dev/null || { ${mode ? sh`chmod ${mode} "$target";` : []} cat "$target.kubebed-new" >"$target"; rm "$target.kubebed-new"; }`,
  );
}

/** Makes the files that a change creates without a `mode` their owner's alone. */
export const privately = (change: Change): Change => ({ ...change, script: lines(sh`new_mode=600`, change.script) });

/** Keeps the first version that kubebed met of a file that somebody else wrote. */
export function saveOriginal(path: string, copy = `${path}.before-kubebed`): Script {
  return sh`if [[ -f ${path} && ! -e ${copy} ]]; then mkdir -p -- "$(dirname -- ${copy})"; cp -pL -- ${path} ${copy}; fi`;
}

export function differs({ before, after }: Edit): boolean {
  return before !== after;
}

export function editScript({ path, after, ...options }: Edit): Script {
  return after === undefined ? sh`[[ ! -f ${path} ]] || rm -f -- ${path}` : writeFile(path, after, options);
}

export function editDiff(edits: readonly Edit[]): string {
  return edits.map(({ path, before, after }) => diffOf(path, before, after)).join("\n");
}

export interface Wanted {
  /** Those that differ are written first. */
  files?: readonly Edit[];
  /** What else must be done. `false` and `undefined` are left out. */
  apply?: readonly (Script | false | undefined)[];
  /** Something is amiss that `afterwards` puts right. */
  drifted?: boolean;
  /** Runs last in any change. */
  afterwards?: Script | false;
  /** Lines for the plan, ahead of the files' diff. */
  diff?: readonly string[];
}

/** `ok` when no file differs and there is nothing to apply; otherwise the change that sees to both. */
export function settle(summary: string, { files = [], apply = [], drifted, afterwards, diff = [] }: Wanted): Decision {
  const edits = files.filter(differs);
  if (edits.length === 0 && !apply.some(Boolean) && !drifted) return ok;
  return change(summary, lines(edits.map(editScript), ...apply, afterwards), {
    diff: [...diff, editDiff(edits)].filter(Boolean).join("\n") || undefined,
  });
}
