"""Compares the worker with a release, and reports medians and spread.

A shared machine's speed drifts, so every ratio is taken within a round, and the order swaps each round.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
from dataclasses import dataclass
from typing import Any

KINDS = ("self-contained", "games", "some-duplicates")

# The lines of one `worker bench --json`, each without the measure's name around it.
Lines = list[Any]


@dataclass
class Case:
    """One run of `worker bench`, and the figures to take from it: each one's name, and its path in the lines."""

    measure: str
    flags: list[str]
    figures: dict[str, tuple[int | str, ...]]


@dataclass
class Round:
    current: Lines
    released: Lines


def drain(kind: str) -> Case:
    figures: dict[str, tuple[int | str, ...]] = {
        f"Drain, {kind}, a second": (0, "per_second"),
        f"Drain, {kind}, µs of worker CPU each": (0, "cpu_micros_per_guess"),
    }
    return Case("drain", ["--kind", kind], figures)


def paging(measure: str) -> Case:
    figures: dict[str, tuple[int | str, ...]] = {
        f"A page of a large {measure}, median ms": (0, "pages", 1, "p50"),
        f"From a worker's start to the first page of a large {measure}, s": (0, "cold_seconds"),
    }
    return Case(measure, [], figures)


OTHER_CASES = [
    Case("latency", ["--rate", "100"], {"Latency at 100 a second, median ms": (0, "p50")}),
    Case(
        "publish",
        [],
        {
            "Publish to result, one by one, a second": (0, "per_second"),
            "Publish to result, in batches, a second": (1, "per_second"),
        },
    ),
    Case(
        "calls",
        ["--in-flight", "1"],
        {
            "One `guess` call at a time, median ms": (0, "rates", "guess", "p50"),
            "One board at a time, median ms": (0, "rates", "board", "p50"),
        },
    ),
    Case(
        "solve",
        [],
        {
            "From a solution to its settlement, median ms": (0, "quiet", "p50"),
            "The same while another game's results wait": (0, "busy", "p50"),
        },
    ),
    Case(
        "guess",
        [],
        {
            "The first call behind another game's backlog, ms": (0, "first_call", "p50"),
            "The first call behind its own game's backlog, ms": (1, "first_call", "p50"),
            "A published guess behind that, ms": (1, "published", "p50"),
        },
    ),
    Case(
        "board",
        [],
        {
            "A large board's load, guesses a second": (1, "rebuilt_per_second"),
            "Its top ten, median ms": (1, "top_ten", "p50"),
            "Ten around a player, median ms": (1, "around", "p50"),
        },
    ),
    paging("history"),
    paging("list"),
    Case("archiving", [], {"Latency beside archiving, median ms": (0, "with", "p50")}),
]


def run(harness: str, worker: str, case: Case, flags: list[str]) -> Lines:
    """Have one binary's `bench` measure a worker. Both workers get the same harness and flags."""
    bench = [harness, "bench", "--json", "--worker", worker, "--measure", case.measure, *case.flags, *flags]
    output = subprocess.run(bench, stdout=subprocess.PIPE, check=True).stdout
    lines = [json.loads(line)[case.measure] for line in output.splitlines()]
    print(f"{case.measure}, {worker}: {lines}", file=sys.stderr)
    return lines


def measure(current: str, released: str, case: Case, flags: list[str], rounds: int) -> list[Round]:
    measured = []
    order = [("current", current), ("released", released)]
    for _ in range(rounds):
        measured.append(Round(**{name: run(current, worker, case, flags) for name, worker in order}))
        order.reverse()
    return measured


def spread(values: list[float], decimals: int) -> str:
    median, least, most = (f"{take(values):,.{decimals}f}" for take in (statistics.median, min, max))
    return f"{median} ({least}–{most})"


def pick(figures: Any, path: tuple[int | str, ...]) -> float:
    for step in path:
        figures = figures[step]
    # Not every system tells a process's CPU time.
    return math.nan if figures is None else float(figures)


def row(name: str, path: tuple[int | str, ...], rounds: list[Round]) -> str:
    current = [pick(each.current, path) for each in rounds]
    released = [pick(each.released, path) for each in rounds]
    ratios = [ours / theirs for ours, theirs in zip(current, released, strict=True)]
    decimals = 0 if min(current + released) >= 100 else 2
    return f"| {name} | {spread(current, decimals)} | {spread(released, decimals)} | {spread(ratios, 2)} |"


def main() -> None:
    measures = ["drain", *(case.measure for case in OTHER_CASES)]
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `worker bench`.")
    parser.add_argument("current", help="the worker that is measured")
    parser.add_argument("released", help="the worker that it is compared with")
    parser.add_argument("--rounds", type=int, default=10, help="an even number lets each go first as often")
    parser.add_argument("--guesses", type=int, default=100_000)
    parser.add_argument("--measure", default="drain", help=f"any of {', '.join(measures)}, with commas")
    parser.add_argument("--kind", default=",".join(KINDS), help="the kinds of backlog to drain, with commas")
    flags, others = parser.parse_known_args()
    chosen = flags.measure.split(",")
    if unknown := set(chosen) - set(measures):
        parser.error(f"cannot measure {', '.join(sorted(unknown))}")
    bench_flags = ["--guesses", str(flags.guesses), *others]
    print("| Case | Today | The release | Today ÷ the release |")
    print("|---|---|---|---|")
    for case in [*map(drain, flags.kind.split(",")), *OTHER_CASES]:
        if case.measure in chosen:
            rounds = measure(flags.current, flags.released, case, bench_flags, flags.rounds)
            for name, path in case.figures.items():
                print(row(name, path, rounds), flush=True)


if __name__ == "__main__":
    main()
