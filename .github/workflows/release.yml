name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"
  PINNED_TOOLS: "1"

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  advisories:
    uses: ./.github/workflows/advisories.yml

  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: scripts/release-version "$GITHUB_REF_NAME"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          init-shell: none
      - run: scripts/release-build
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ matrix.runner }}
          path: target/artifacts
          if-no-files-found: error

  publish:
    needs: [ci, advisories, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write # the release
      packages: write # the images and the chart
      id-token: write # the signatures
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          init-shell: none
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8
        with:
          path: target/artifacts
          merge-multiple: true
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          "$(scripts/tool crane)" auth login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          "$(scripts/tool helm)" registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - run: SOURCE_URL="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" scripts/release-publish "ghcr.io/$GITHUB_REPOSITORY"
      - run: scripts/release-sign
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          [[ $GITHUB_REF_NAME == *-* ]] && prerelease=true || prerelease=false
          gh release create "$GITHUB_REF_NAME" target/artifacts/files/* --verify-tag --generate-notes \
            "--prerelease=$prerelease" --notes "$(sed 's/^/    /' target/artifacts/files/artifacts.txt)"
