# Times kubebed, kind and k3d on one runner. The method is in docs/internals/speed.md.
name: compare

on:
  schedule:
    - cron: "47 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  two-nodes:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
          cache: npm
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - run: npm ci
      - name: Install kind and k3d
        run: |
          go install sigs.k8s.io/kind@v0.30.0
          # k3d chooses its helper images by its own version, which a build from source lacks.
          go install -ldflags "-X github.com/k3d-io/k3d/v5/version.Version=v5.8.3" github.com/k3d-io/k3d/v5@v5.8.3
      - name: Time two nodes of Kubernetes 1.34
        run: |
          kubebed() { node "$GITHUB_WORKSPACE/dist/kubebed.cjs" -i inventory.ini "$@"; }
          cd "$(mktemp -d)"
          printf '%s\n' '[controlplane]' cp1 '[workers]' w1 '[all:vars]' provider=docker artifacts=upstream \
            kubernetes_version=1.34.0 >inventory.ini
          echo '{kind: Cluster, apiVersion: kind.x-k8s.io/v1alpha4, nodes: [{role: control-plane}, {role: worker}]}' >kind.yml
          export KUBECONFIG=$PWD/kubeconfig

          create() {
            case $1 in
              kubebed) kubebed up && cp .kubebed/kubebed/kubeconfig "$KUBECONFIG" ;;
              kind) kind create cluster --config kind.yml --image kindest/node:v1.34.0 ;;
              k3d)
                k3d cluster create --agents 1 --image rancher/k3s:v1.34.1-k3s1 \
                  --k3s-arg '--disable=traefik,servicelb,metrics-server,local-storage@server:*'
                ;;
            esac
          }
          delete() {
            case $1 in
              kubebed) kubebed destroy --yes ;;
              kind) kind delete cluster ;;
              k3d) k3d cluster delete ;;
            esac
            rm -f "$KUBECONFIG"
          }
          usable() {
            local deadline=$((SECONDS + 300))
            until [[ $(kubectl get nodes --no-headers | grep -cw Ready) == 2 &&
              $(kubectl -n kube-system get deployment coredns -o 'jsonpath={.status.readyReplicas}') == [1-9] ]]; do
              ((SECONDS < deadline)) || return 1
              sleep 0.2
            done
          }

          # Round 0 warms the caches. The tools take turns, so that all meet the same machine.
          for round in 0 1 2 3 4 5; do
            for tool in kubebed kind k3d; do
              began=${EPOCHREALTIME/./}
              create "$tool"
              usable
              ((round == 0)) || echo $(((${EPOCHREALTIME/./} - began) / 1000)) >>"$tool.ms"
              delete "$tool"
            done
          done
          {
            printf '%s\n' '| Tool | Median, ms | All runs |' '| --- | --- | --- |'
            for tool in kubebed kind k3d; do echo "| $tool | $(sort -n "$tool.ms" | sed -n 3p) | $(xargs <"$tool.ms") |"; done
          } | tee -a "$GITHUB_STEP_SUMMARY"
