import { sh } from "../core/script.js";

/**
 * The driver's functions for jobs. A keeper runs the script, enforces its limit and holds the lock. A streamer sends
 * the output file to the client. They are two processes because a dead connection can block the streamer for good.
 *
 * Descriptors: 5 wakes the keeper, 6 wakes the streamer, 7 writes the output file and 8 reads it.
 */
export const jobFunctions = sh`
_kb_job() {
  local _kb_path
  if ! _kb_folder memory || ! mkfifo "$_kb_dir/$_kb_id".{keep,end}; then
    _kb_reply failed "no folder for temporary files can be written"
    return
  fi
  _kb_path=$_kb_dir/$_kb_id
  _kb_wakers[_kb_id]=$_kb_path.keep
  {
    _kb_keep </dev/null 4>&- 8<&- &
    _kb_keepers+=($!)
    _kb_stream </dev/null 5>&- 7>&- 9>&- &
  } 5<>"$_kb_path.keep" 6<>"$_kb_path.end" 7>>"$_kb_path.out" 8<"$_kb_path.out"
}

_kb_keep() {
  local _kb_event _kb_code _kb_pid _kb_tree
  # The script gets a pipe, because a redirection to /dev/stderr would truncate a file.
  exec 7> >(exec 6>&- 9>&-; cat >&7 || cat; echo drained >&5)
  set -m
  (
    trap : INT TERM
    (_kb_enter; set -euo pipefail; eval "$_kb_body") >&7 2>&7 3>&- 5>&- 6>&- 7>&- 9>&-
    echo "exit $?" >&5
  ) &
  _kb_pid=$!
  exec 7>&-
  read -r -t "$_kb_arg" -u 5 _kb_event _kb_code || _kb_event=late
  case $_kb_event in
    # A daemon that the script left behind may keep the pipe open.
    exit) while read -r -t 1 -u 5 _kb_event && [[ $_kb_event != drained ]]; do :; done ;;
    *)
      case $_kb_event in late) _kb_code=124 ;; abort) _kb_code=130 ;; *) _kb_code=137 ;; esac
      _kb_family "$_kb_pid"
      kill -TERM -- "\${_kb_tree[@]}"
      while [[ $_kb_event != drained ]] && read -r -t 2 -u 5 _kb_event; do :; done
      kill -KILL -- "\${_kb_tree[@]}"
      ;;
  esac
  echo "    $_kb_code" >&6
}

_kb_stream() {
  local code= chunk
  until [[ $code ]]; do
    # The end of the job cuts this pause short. A read that times out can lose bytes, so it gets only padding.
    read -r -t 0.05 -N 1 -u 6 chunk
    if read -r -t 0 -u 6; then read -r -u 6 code; fi
    while IFS= read -r -d '' -n 65536 -u 8 chunk; do
      # A short chunk ended at a NUL, which no variable can hold.
      if ((\${#chunk} < 65536)); then _kb_send output-nul "$chunk"; else _kb_send output "$chunk"; fi
    done
    [[ -z $chunk ]] || _kb_send output "$chunk"
  done
  _kb_send done "$code"
  rm -f "$_kb_path".{keep,end,out}
}

_kb_abort() {
  [[ -p \${_kb_wakers[_kb_id]} ]] && echo abort 1<>"\${_kb_wakers[_kb_id]}"
}`;
