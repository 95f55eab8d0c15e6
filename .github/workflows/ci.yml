name: CI

on:
  push:
    branches: [main]
  pull_request:
  # For the release workflow.
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    # On the runner itself, not in a container: the chaos suite and the Compose check need its Docker engine.
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # `.ci/release` builds earlier releases from the history.
          fetch-depth: 0
      - name: Install the oldest supported Rust
        run: |
          rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
          rustup default 1.95
      # The same script as on a developer's machine. Its last line names anything that it left out.
      - run: .ci/run
