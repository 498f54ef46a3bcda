import { type Script, sh } from "../core/script.js";
import { jobFunctions } from "./driver-jobs.js";

/*
 * The program that runs on a host for the length of a connection.
 *
 * The client sends `  VERB ID ARG LENGTH\n` and that many bytes; a blank line is a heartbeat. The host answers
 * `\nMARK ID KIND LENGTH\n` and that many bytes. Descriptor 3 is a pipe that holds one byte, the right to write an
 * answer; 4 leads to the client; 9 is the run lock; `$_kb_guarded` leads to the guard.
 * Scripts run in subshells of this program, hence the `_kb_` names.
 * There are no here-documents, because bash keeps them in files.
 */

const basics = sh`
_kb_send() {
  read -r -N 1 -u 3 _
  printf '\n%s %s %s %s\n%s' "$_kb_mark" "$_kb_id" "$1" "\${#2}" "$2" >&4
  printf . >&3
}

# The main loop never writes by itself: blocked on a dead connection, it would miss that the heartbeats stopped.
_kb_reply() { _kb_send "$@" </dev/null 5>&- 6>&- 7>&- 8>&- 9>&- & }

_kb_take() { timeout "$((_kb_silence * 2))" dd bs=64K count="$_kb_size" iflag=fullblock,count_bytes status=none; }

_kb_enter() { set +m; trap - HUP PIPE INT TERM; umask 022; exec {_kb_guarded}>&-; }

# Lists a process group and its descendants, since timeout(1) and others start groups of their own.
_kb_family() {
  local file stat pid more=1 fields
  local -A parents=() found=()
  for file in /proc/[0-9]*/stat; do
    read -r stat <"$file" || continue
    pid=\${stat%% *} fields=(\${stat##*) })
    if [[ \${fields[2]} == "$1" ]]; then found[$pid]=1; else parents[$pid]=\${fields[1]}; fi
  done
  while ((more)); do
    more=0
    for pid in "\${!parents[@]}"; do
      if [[ -z \${found[$pid]} && \${found[\${parents[$pid]}]} ]]; then found[$pid]=1 more=1; fi
    done
  done
  _kb_tree=("-$1" "\${!found[@]}")
}`;

/**
 * One process keeps the time limits of all requests, since forks are most of what a request costs. It reads lines of
 * `KEY PID END`, or of `KEY` alone to call one off. Times are hundredths of a second since the boot.
 */
const guard = sh`
_kb_clock() { read -r _kb_now _ </proc/uptime; _kb_now=$((10#\${_kb_now/.})); }

_kb_limit() { _kb_clock; _kb_due=$((_kb_now + $3)); echo "  $1 $2 $_kb_due" >&"$_kb_guarded"; }

_kb_guard() {
  local key pid end left wait _kb_tree
  local -A pids=() ends=()
  while :; do
    _kb_clock; left=
    for end in "\${ends[@]}"; do [[ $left ]] && ((left < end - _kb_now)) || left=$((end > _kb_now ? end - _kb_now : 1)); done
    printf -v wait %d.%02d $((left / 100)) $((left % 100))
    if read -r \${left:+-t "$wait"} -N 1 _; then
      read -r key pid end
      if [[ $pid ]]; then pids[$key]=$pid ends[$key]=$end; else unset "pids[$key]" "ends[$key]"; fi
      continue
    elif (($? <= 128)); then
      return
    fi
    _kb_clock
    for key in "\${!ends[@]}"; do
      ((ends[$key] <= _kb_now)) || continue
      if [[ $key == body ]]; then kill -USR1 "\${pids[$key]}"; else _kb_family "\${pids[$key]}"; kill -KILL -- "\${_kb_tree[@]}"; fi
      unset "pids[$key]" "ends[$key]"
    done
  done
}`;

/**
 * A request's body is its scripts' sizes, a colon and the scripts. Each costs one fork. All share a pipe for each stream,
 * with a line after each that the client splits on. The verb `ask` drops stderr. The argument is each script's time, a colon,
 * and the most bytes that a stream may carry.
 */
const requests = sh`
_kb_collect() {
  if [[ $_kb_most ]]; then _kb_send "$1" "$(head -c "$_kb_most" | base64 -w0)"; else _kb_send "$1" "$(base64 -w0)"; fi
}

_kb_request() {
  local _kb_sizes=\${_kb_body%%:*} _kb_at _kb_pid _kb_code _kb_most=\${_kb_arg#*:}
  _kb_at=$((\${#_kb_sizes} + 1))
  exec 6> >(_kb_collect stdout)
  if [[ $_kb_verb == ask ]]; then exec 7>/dev/null; else exec 7> >(exec 6>&-; _kb_collect stderr); fi
  exec 3>&- 4>&-
  set -m
  for _kb_size in $_kb_sizes; do
    (_kb_enter; eval "\${_kb_body:_kb_at:_kb_size}") >&6 2>&7 6>&- 7>&- &
    _kb_pid=$! _kb_at=$((_kb_at + _kb_size))
    _kb_limit "$_kb_id" "$_kb_pid" "\${_kb_arg%:*}"
    wait "$_kb_pid"
    _kb_code=$?
    ((_kb_code != 137)) || { _kb_clock; ((_kb_now < _kb_due)) || _kb_code=124; }
    printf '%s %s\n' "$_kb_mark" "$_kb_code" >&6
    printf '%s 0\n' "$_kb_mark" >&7
    kill -KILL -- "-$_kb_pid"
  done
  echo "  $_kb_id" >&"$_kb_guarded"
}`;

/** A folder's name holds the format version and the owner's process id, by which a later run knows a leftover. */
const files = sh`
_kb_sweep() {
  local dir pid
  for dir in {/run,/dev/shm,/var/tmp,/tmp}/kubebed-1.*.*; do
    pid=\${dir#*/kubebed-1.}
    if [[ -O $dir && ! -L $dir && ! -d /proc/\${pid%%.*} ]]; then rm -rf -- "$dir"; fi
  done
}

_kb_folder() {
  local base bases=(/var/tmp /tmp)
  _kb_dir=\${_kb_dirs[$1]}
  [[ -d $_kb_dir ]] && return
  _kb_sweep
  [[ $1 == disk ]] || bases=(/run /dev/shm "\${bases[@]}")
  for base in "\${bases[@]}"; do
    _kb_dir=$(mktemp -d "$base/kubebed-1.$$.XXXXXXXX") && _kb_dirs[$1]=$_kb_dir && return
  done
  return 1
}

# tee reads on after a failed write, so a full disk leaves no bytes behind to be taken for commands.
_kb_put() {
  local file=/dev/null/none error
  _kb_folder "\${_kb_arg%:*}" && file=$_kb_dir/upload-\${_kb_arg#*:}
  error=$(
    _kb_take | tee -a "$file" 2>&1 >/dev/null
    exit "\${PIPESTATUS[0]}"
  ) || return
  if [[ $error ]]; then
    rm -f "$file"
    _kb_reply failed "\${error##*: } in \${_kb_dir%/*}"
  else
    _kb_reply done "$file"
  fi
}`;

/** The holder file has four parts: the format version, `live` or `orphan`, the shell's process id, and free text. */
const lock = sh`
_kb_announce() { printf '1 %s %s %s' "$1" "$$" "$_kb_holder" >/run/kubebed/holder; }

_kb_lock() {
  local version state pid holder
  if [[ -z $_kb_locked ]]; then
    [[ -d /run/kubebed ]] || mkdir -p -m 755 /run/kubebed
    exec 9>>/run/kubebed/lock || { _kb_reply failed "/run/kubebed/lock cannot be written"; return; }
    # The short wait lets a shell whose client has just gone notice that.
    flock -w 0.3 9
    case $? in
      0) ;;
      1)
        exec 9>&-
        read -r -d '' version state pid holder </run/kubebed/holder
        [[ -d /proc/$pid ]] || state=orphan
        _kb_reply done "$version $state $holder"
        return
        ;;
      *) exec 9>&-; _kb_reply failed "flock, of the package util-linux, does not work"; return ;;
    esac
  fi
  _kb_locked=1 _kb_holder=$_kb_body
  _kb_announce live
  _kb_reply done held
  _kb_sweep
}

_kb_unlock() {
  [[ -z $_kb_locked ]] || flock -u 9
  exec 9>&-
  _kb_locked=
  _kb_reply done
}`;

const main = sh`
# Silence is counted in short waits, so that a host that was paused does not take the pause for it.
# A read that times out can lose a byte, which is why each line starts with padding.
_kb_next() {
  local quiet=0
  until read -r -t 1 -N 1 _; do (($? > 128 && ++quiet < _kb_silence)) || return; done
  read -r -t "$((_kb_silence * 2))" _kb_verb _kb_id _kb_arg _kb_size || return
  _kb_body= _kb_size=\${_kb_size:-0}
  [[ $_kb_verb == put || $_kb_size == 0 ]] && return
  # With a time limit of its own, read would poll before each byte.
  _kb_limit body $$ $((_kb_silence * 200))
  IFS= read -r -N "$_kb_size" _kb_body || return
  echo '  body' >&"$_kb_guarded"
}

_kb_end() {
  trap '' USR1
  [[ -z $_kb_locked ]] || _kb_announce orphan
  _kb_id=0
  _kb_reply gone
  ((\${#_kb_keepers[@]} == 0)) || wait "\${_kb_keepers[@]}"
  exec 9>&-
  ((\${#_kb_dirs[@]} == 0)) || rm -rf -- "\${_kb_dirs[@]}"
  for _kb_id in $(jobs -pr); do kill -KILL -- "-$_kb_id"; done
  kill -KILL "$_kb_guard"
  exit 0
}

cd /
umask 077
trap '' HUP PIPE
exec 4>&1 >/dev/null 2>&1
exec {_kb_guarded}> >(exec 4>&-; _kb_guard)
_kb_guard=$!
exec 3<> <(:)
printf . >&3
declare -A _kb_dirs=()
_kb_keepers=() _kb_wakers=() _kb_locked=
trap _kb_end USR1
set -m --
while _kb_next; do
  case $_kb_verb in
    '') ;;
    request | ask) (exec </dev/null 9>&-; _kb_request) & ;;
    job) _kb_job ;;
    abort) _kb_abort ;;
    put) _kb_put || break ;;
    lock) _kb_lock ;;
    unlock) _kb_unlock ;;
    *) break ;;
  esac
done
_kb_end`;

/** What the login's own environment held, before sudo cleared it. */
export interface LoginEnvironment {
  user: string;
  connection: string;
  httpProxy: string;
  httpsProxy: string;
  noProxy: string;
}

export function driver(mark: string, login: LoginEnvironment, silenceSeconds: number): Script {
  return sh`
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH
export KUBEBED_USER=${login.user} KUBEBED_CONNECTION=${login.connection}
export KUBEBED_LOGIN_HTTP_PROXY=${login.httpProxy} KUBEBED_LOGIN_HTTPS_PROXY=${login.httpsProxy}
export KUBEBED_LOGIN_NO_PROXY=${login.noProxy}
unset {http,https,ftp,all,no}_proxy {HTTP,HTTPS,FTP,ALL,NO}_PROXY LANGUAGE BASH_ENV CDPATH TMOUT
_kb_mark=${mark} _kb_silence=${silenceSeconds}
${basics}${guard}${requests}${jobFunctions}${files}${lock}${main}`;
}
