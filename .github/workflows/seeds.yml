name: Other seeds

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  seeds:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
          cache: pip
      - uses: actions/setup-node@v7
        with:
          node-version-file: .node-version
      - name: Run every page under three seeds that no earlier run has used
        run: make seeds SEEDS="${GITHUB_RUN_NUMBER}001 ${GITHUB_RUN_NUMBER}002 ${GITHUB_RUN_NUMBER}003"
