# Proves artifacts=upstream against the official downloads. The runner has no micromamba, so the tests use them too.
name: upstream

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sandbox:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      KUBEBED_TEST_UPSTREAM: "1"
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the takeover test builds 0.1.0 from its commit
      - uses: actions/setup-node@v4
        with:
          node-version: 20
          cache: npm
      - run: npm ci
      - run: npm start -- -e artifacts=upstream
      - run: node dist/kubebed.cjs destroy --yes
      # Without CI set, the tests that need a program from conda-forge are skipped.
      - run: env -u CI npm test
