# A GitHub workflow for a game service's own repository. docs/chaos.md explains it.
name: Chaos

on: [push]

permissions:
  contents: read

jobs:
  chaos:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        seed: [1, 2, 3]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install the scoring worker
        env:
          # A repository variable: the git URL that you get the scoring worker from.
          SOURCE: ${{ vars.SCORING_WORKER_GIT }}
        run: cargo install --locked --git "$SOURCE" scoring-worker
      - name: Install the service
        run: python3 -m venv .venv && .venv/bin/pip install -r requirements.txt
      # The command must check the service's books, and fail if they are wrong.
      - name: Test it on a misbehaving bus
        run: worker dev --chaos --roles --port 0 --seed ${{ matrix.seed }} -- .venv/bin/python test_paid_room.py
