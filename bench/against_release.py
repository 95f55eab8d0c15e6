"""Compares the worker with a release, and reports medians and spread.

A shared machine's speed drifts, so every ratio is taken within a round, and the order swaps each round.
"""

import argparse
import json
import statistics
import subprocess
import sys
from dataclasses import dataclass

KINDS = ("self-contained", "games", "some-duplicates")


@dataclass
class Case:
    """One figure, which is in the line of `worker bench --json` at `line`."""

    name: str
    flags: list[str]
    line: int
    measure: str
    figure: str


@dataclass
class Figures:
    value: float
    cpu_micros_per_guess: float | None


@dataclass
class Round:
    current: Figures
    released: Figures


def cases(names: list[str], kinds: list[str]) -> list[Case]:
    known = {
        "drain": [Case(f"Drain, {kind}", ["--kind", kind], 0, "drain", "per_second") for kind in kinds],
        "latency": [Case("Median latency at 100 a second, ms", ["--rate", "100"], 0, "latency", "p50")],
        "publish": [
            Case("Publish to result, one by one", [], 0, "publish", "per_second"),
            Case("Publish to result, in batches", [], 1, "publish", "per_second"),
        ],
    }
    return [case for name in names for case in known[name]]


def run(harness: str, worker: str, case: Case, flags: list[str]) -> Figures:
    """Have one binary's `bench` measure a worker. Both workers get the same harness and flags."""
    bench = [harness, "bench", "--json", "--measure", case.measure, *case.flags, *flags]
    contender = [worker, "run", "--log-level", "warn", "--http", "127.0.0.1:0"]
    output = subprocess.run([*bench, "--", *contender], stdout=subprocess.PIPE, check=True).stdout
    figures = json.loads(output.splitlines()[case.line])[case.measure]
    print(f"{case.name}, {worker}: {figures[case.figure]:,.2f}", file=sys.stderr)
    return Figures(figures[case.figure], figures.get("cpu_micros_per_guess"))


def measure(current: str, released: str, case: Case, flags: list[str], rounds: int) -> list[Round]:
    measured = []
    order = [("current", current), ("released", released)]
    for _ in range(rounds):
        measured.append(Round(**{name: run(current, worker, case, flags) for name, worker in order}))
        order.reverse()
    return measured


def spread(values: list[float], decimals: int) -> str:
    median, least, most = (f"{pick(values):,.{decimals}f}" for pick in (statistics.median, min, max))
    return f"{median} ({least}–{most})"


def row(case: Case, rounds: list[Round]) -> str:
    decimals = 0 if case.figure == "per_second" else 2
    cpu = [(each.current.cpu_micros_per_guess, each.released.cpu_micros_per_guess) for each in rounds]
    cpu_ratios = [current / released for current, released in cpu if current and released]
    cells = [
        case.name,
        spread([each.current.value for each in rounds], decimals),
        spread([each.released.value for each in rounds], decimals),
        spread([each.current.value / each.released.value for each in rounds], 2),
        spread(cpu_ratios, 2) if cpu_ratios else "",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `worker bench`.")
    parser.add_argument("current", help="the worker that is measured")
    parser.add_argument("released", help="the worker that it is compared with")
    parser.add_argument("--rounds", type=int, default=10, help="an even number lets each go first as often")
    parser.add_argument("--guesses", type=int, default=100_000)
    parser.add_argument("--measure", default="drain", help="any of drain, latency and publish, with commas")
    parser.add_argument("--kind", default=",".join(KINDS), help="the kinds of backlog to drain, with commas")
    flags, others = parser.parse_known_args()
    bench_flags = ["--guesses", str(flags.guesses), *others]
    rows = [
        row(case, measure(flags.current, flags.released, case, bench_flags, flags.rounds))
        for case in cases(flags.measure.split(","), flags.kind.split(","))
    ]
    print("| Case | Today | The release | Today ÷ the release | CPU ÷ the release's |")
    print("|---|---|---|---|---|")
    print(*rows, sep="\n")


if __name__ == "__main__":
    main()
