// Talks to the API server from a control plane. curl answers in a fifth of the time that kubectl needs to start.

import { light, succeeds } from "../core/decide.js";
import { type Script, sh } from "../core/script.js";
import type { Probe } from "../core/step.js";

export const adminConf = "/etc/kubernetes/admin.conf";

/**
 * Sets `server`, and in `route` curl's words for reaching it over loopback. The node's health check may refuse
 * connections to the server's own address, which would hide what is wrong with it.
 */
const serverFunction = sh`api_server() {
  local line address=127.0.0.1 port=6443
  route=(--connect-to ::127.0.0.1:)
  while read -r line; do
    case $line in
      *--advertise-address=*) address=\${line#*=} ;;
      *--secure-port=*) port=\${line#*=} ;;
      *--bind-address=0.0.0.0 | *--bind-address=::) ;;
      *--bind-address=*) route=() ;;
    esac
  done </etc/kubernetes/manifests/kube-apiserver.yaml || return
  [[ $address != *:* ]] || address="[$address]"
  server=https://$address:$port
}`;

/**
 * This host is a control plane, and its API server serves. A hung one still accepts connections, so it must answer,
 * unless it is the cluster's endpoint: no other could stand in for it, and curl's start is spared.
 */
export const apiServes: Probe<boolean> = light(
  succeeds(sh`${serverFunction}
api_serves() {
  local server route admin=
  [[ -e ${adminConf} ]] && api_server || return
  IFS= read -rd '' admin <${adminConf}
  if [[ $admin == *"server: $server"* ]]; then : <"/dev/tcp/127.0.0.1/\${server##*:}"; return; fi
  # One that lets no anonymous user in says 401.
  [[ $(curl -gks --http1.1 --max-time 3 -o /dev/null -w '%{http_code}' "\${route[@]}" "$server/readyz") == @(200|401) ]]
}
api_serves`),
);

/**
 * Defines `api PATH [CURL_ARGUMENTS…]` and `kube KUBECTL_ARGUMENTS…`. Both ask this host's own API server, so
 * neither depends on a load balancer or on another control plane. A read is given up early, since it is asked again; a
 * write (`-X` or `-d`) outlasts the server's own limit of 60 s.
 */
export const apiFunctions: Script = sh`
${serverFunction}
api() {
  local server route name value cert= key= seconds=8
  [[ " \${*:2} " != *' -'[Xd]' '* ]] || seconds=90
  api_server || return
  while read -r name value; do
    case $name in
      client-certificate-data:) cert=$value ;;
      client-key-data:) key=$value ;;
    esac
  done <${adminConf} || return
  curl -sS --fail-with-body -g --http1.1 --max-time $seconds "\${route[@]}" --cacert /etc/kubernetes/pki/ca.crt \
    --cert <(exec base64 -d <<<"$cert") --key <(exec base64 -d <<<"$key") "\${@:2}" "$server$1"
}
kube() {
  local server route
  api_server || return
  kubectl --kubeconfig ${adminConf} --server "$server" --cache-dir /dev/null "$@"
}`;
