name: Advisories

# An advisory can appear on any day, so it does not fail a change that leaves the dependencies alone.
on:
  schedule:
    - cron: "17 5 * * 1"
  pull_request:
    paths: [Cargo.lock, deny.toml]
  workflow_call:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"
  PINNED_TOOLS: "1"

jobs:
  advisories:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          init-shell: none
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: '"$(scripts/tool cargo-deny)" --locked check advisories'
