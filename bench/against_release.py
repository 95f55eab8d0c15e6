"""Compares the worker's drain rate with a release's, and reports medians and spread.

A shared machine's speed drifts, so every ratio is taken within a round, and the order swaps each round.
"""

import argparse
import json
import statistics
import subprocess
import sys
from dataclasses import dataclass

KINDS = ("self-contained", "games")


@dataclass
class Drain:
    per_second: float
    cpu_micros_per_guess: float


@dataclass
class Round:
    current: Drain
    released: Drain


def drain(harness: str, worker: str, kind: str, guesses: int) -> Drain:
    """Have one binary's `bench` measure a worker. Both workers get the same harness and flags."""
    bench = [harness, "bench", "--json", "--measure", "drain", "--kind", kind, "--guesses", str(guesses)]
    run = [worker, "run", "--log-level", "warn", "--http", "127.0.0.1:0"]
    output = subprocess.run([*bench, "--", *run], stdout=subprocess.PIPE, check=True).stdout
    figures = json.loads(output)["drain"]
    print(f"{kind}, {worker}: {figures['per_second']:,.0f} a second", file=sys.stderr)
    return Drain(figures["per_second"], figures["cpu_micros_per_guess"])


def measure(current: str, released: str, kind: str, guesses: int, rounds: int) -> list[Round]:
    measured = []
    order = [("current", current), ("released", released)]
    for _ in range(rounds):
        drains = {name: drain(current, worker, kind, guesses) for name, worker in order}
        measured.append(Round(**drains))
        order.reverse()
    return measured


def spread(values: list[float], decimals: int) -> str:
    median, least, most = (f"{pick(values):,.{decimals}f}" for pick in (statistics.median, min, max))
    return f"{median} ({least}–{most})"


def row(kind: str, rounds: list[Round]) -> str:
    cells = [
        kind,
        spread([each.current.per_second for each in rounds], 0),
        spread([each.released.per_second for each in rounds], 0),
        spread([each.current.per_second / each.released.per_second for each in rounds], 2),
        spread([each.current.cpu_micros_per_guess / each.released.cpu_micros_per_guess for each in rounds], 2),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("current", help="the worker that is measured")
    parser.add_argument("released", help="the worker that it is compared with")
    parser.add_argument("--rounds", type=int, default=10, help="an even number lets each go first as often")
    parser.add_argument("--guesses", type=int, default=100_000)
    flags = parser.parse_args()
    rows = [row(kind, measure(flags.current, flags.released, kind, flags.guesses, flags.rounds)) for kind in KINDS]
    print("| Backlog | Guesses a second | The release's | Rate ÷ release's | CPU ÷ release's |")
    print("|---|---|---|---|---|")
    print(*rows, sep="\n")


if __name__ == "__main__":
    main()
