# Checked with actionlint. It has not yet run on GitHub: see docs/reference/support.md.
name: kubebed
description: Brings a Kubernetes cluster up from an Ansible inventory, and runs a command against it.

inputs:
  run:
    description: The bash script to run, with KUBECONFIG set and kubebed on the PATH.
    required: true
  inventory:
    description: The inventory. Without it, a two-node cluster on the runner.
    default: ""
  flags:
    description: More flags of kubebed run, such as --fresh or --destroy. They are split at white space, with no quoting.
    default: ""
  working-directory:
    description: The folder to work in.
    default: .
  cache:
    description: Whether downloaded binaries and images are kept between jobs.
    default: "true"

runs:
  using: composite
  steps:
    - name: Install kubebed
      id: install
      shell: bash
      working-directory: ${{ github.action_path }}
      run: |
        npm ci --include=dev --ignore-scripts --no-audit --no-fund
        npm run -s build
        mkdir -p "$RUNNER_TEMP/kubebed-bin"
        ln -sf "$PWD/dist/kubebed.cjs" "$RUNNER_TEMP/kubebed-bin/kubebed"
        echo "$RUNNER_TEMP/kubebed-bin" >>"$GITHUB_PATH"
        echo "downloads=${XDG_CACHE_HOME:-$HOME/.cache}/kubebed/downloads" >>"$GITHUB_OUTPUT"

    - name: Keep the downloads
      if: inputs.cache == 'true'
      uses: actions/cache@v4
      with:
        path: ${{ steps.install.outputs.downloads }}
        key: kubebed-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('**/kubebed.lock') }}
        restore-keys: kubebed-${{ runner.os }}-${{ runner.arch }}-

    - name: kubebed run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        KUBEBED_ACTION_RUN: ${{ inputs.run }}
        KUBEBED_ACTION_INVENTORY: ${{ inputs.inventory }}
        KUBEBED_ACTION_FLAGS: ${{ inputs.flags }}
      run: |
        read -r -d '' -a flags <<<"$KUBEBED_ACTION_FLAGS" || true
        if [[ $KUBEBED_ACTION_INVENTORY ]]; then flags+=(-i "$KUBEBED_ACTION_INVENTORY"); fi
        exec kubebed run --yes "${flags[@]}" -- bash -eo pipefail -c "$KUBEBED_ACTION_RUN"
