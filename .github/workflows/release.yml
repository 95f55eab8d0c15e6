# A tag such as v0.2.0 makes a draft release, with static binaries, images and the Helm chart.
# CONTRIBUTING.md has the steps around it.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  build:
    strategy:
      matrix:
        include:
          - {architecture: x86_64, runner: ubuntu-24.04}
          - {architecture: aarch64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: azure/setup-helm@v4
        with:
          version: v4.2.0
      # `.ci/run` calls the same script, and tests what it builds.
      - run: .ci/dist dist "$GITHUB_REF_NAME"
      - name: Play the demo with the binary that is shipped
        run: |
          tar -xzf dist/*-linux.tar.gz -C "$RUNNER_TEMP" --strip-components=1
          "$RUNNER_TEMP/worker" demo
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.architecture }}
          path: dist
          if-no-files-found: error

  draft:
    needs: [ci, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      # Each artifact arrives in a folder of its name.
      - uses: actions/download-artifact@v4
      # Both builds have the chart, so it is taken from one.
      - name: Attach the files to a draft
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "$GITHUB_REF_NAME" \
            --notes "CHANGELOG.md says what has changed, and how to upgrade." \
            x86_64/* aarch64/*-linux.*
