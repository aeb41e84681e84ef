name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"
  PINNED_TOOLS: "1"

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          init-shell: none
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Allow user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  end-to-end:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          init-shell: none
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Allow user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Take Flux's controllers from their images
        run: |
          mkdir "$RUNNER_TEMP/flux"
          for image in source-controller:v1.9.1 kustomize-controller:v1.9.4 helm-controller:v1.6.2; do
            container=$(docker create "ghcr.io/fluxcd/$image")
            docker cp "$container:/usr/local/bin/${image%:*}" "$RUNNER_TEMP/flux"
          done
      - run: PATH="$RUNNER_TEMP/flux:$PATH" scripts/end-to-end

  real-pods:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0 # for the released charts
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          init-shell: none
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Start a cluster that has the images
        run: |
          current=gitops-guard:$(scripts/release-version)
          last=$(tail -n 1 tests/released-commits)
          docker build -t "$current" .
          git archive "$last" | docker build -t "gitops-guard:$last" -
          docker pull busybox:1.37
          docker tag busybox:1.37 busybox:local
          kind create cluster --kubeconfig "$RUNNER_TEMP/kind" --wait 3m
          kind load docker-image "$current" "gitops-guard:$last" busybox:local
      - run: KUBECONFIG="$RUNNER_TEMP/kind" scripts/real-pods kind-kind --nocapture

  install:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: scripts/release-install --debug
