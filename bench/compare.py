"""Runs `worker bench` on the worker and its baselines in alternation, and reports medians and spread.

A shared machine's speed drifts, so every ratio is taken within a round, and the order swaps each round.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure

ROOT = Path(__file__).resolve().parent.parent
WORKER, RELAY = (str(ROOT / "target/release" / name) for name in ("worker", "relay"))
CONTENDERS = {
    "worker": [],
    "relay": ["--", RELAY, "1024"],
    "one at a time": ["--", RELAY, "1"],
    "FastStream": ["--", sys.executable, str(ROOT / "bench/faststream_worker.py")],
}
LOADS = (0.25, 0.5, 0.75)

Samples = defaultdict[str, list[float]]


def bench(measure: str, flags: str, contender: str = "worker") -> dict[str, float]:
    command = [WORKER, "bench", "--json", "--measure", measure, *flags.split(), *CONTENDERS[contender]]
    figures = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)[measure]
    if shares := figures.pop("shares", None):
        figures["least_share"] = min(shares) / statistics.mean(shares)
    print(f"{contender} {flags}: {figures}", file=sys.stderr)
    return dict(figures)


def against_baselines(samples: Samples, guesses: int, order: list[str]) -> float:
    """Returns the relay's rate on one server."""
    rates = []
    for replicas in (1, 3):
        for kind in ("self-contained", "games"):
            flags = f"--guesses {guesses if replicas == 1 else guesses // 2} --replicas {replicas} --kind {kind}"
            runs = {contender: bench("drain", flags, contender) for contender in order}
            worker, relay = runs["worker"], runs["relay"]
            name = f"{kind}, {replicas} replicas"
            samples[f"{name}: guesses a second"].append(worker["per_second"])
            samples[f"{name}: rate / relay's"].append(worker["per_second"] / relay["per_second"])
            samples[f"{name}: CPU / relay's"].append(worker["cpu_micros_per_guess"] / relay["cpu_micros_per_guess"])
            rates.append(relay["per_second"])
            if len(rates) == 1:
                samples["worker CPU per guess, µs"].append(worker["cpu_micros_per_guess"])
                for slow in ("one at a time", "FastStream"):
                    rate = bench("drain", f"--guesses {guesses // 5}", slow)["per_second"]
                    samples[f"{slow}: guesses a second"].append(rate)
                    samples[f"rate / that of {slow}"].append(worker["per_second"] / rate)
    return rates[0]


def against_itself(samples: Samples, guesses: int) -> None:
    normal = bench("drain", f"--guesses {guesses}")["per_second"]
    for kind in ("duplicates", "bad", "unknown-games"):
        rate = bench("drain", f"--guesses {guesses} --kind {kind}")["per_second"]
        samples[f"{kind}: rate / normal"].append(rate / normal)
    for workers in (2, 4, 16):
        figures = bench("drain", f"--guesses {guesses} --workers {workers}")
        samples[f"{workers} workers: rate / one's"].append(figures["per_second"] / normal)
        samples[f"{workers} workers: least share / even share"].append(figures["least_share"])
        samples[f"{workers} workers: redeliveries"].append(figures["redeliveries"])
    samples["sync always: guesses a second"].append(bench("drain", "--guesses 3000 --sync-always")["per_second"])


def latencies(samples: Samples, ceiling: float, order: list[str]) -> None:
    for load in (0, *LOADS):
        flags = f"--rate {int(load * ceiling)} --duration 2s" if load else "--rate 100 --duration 4s"
        name = f"{load:.0%} of the ceiling" if load else "100 a second"
        p99 = {}
        for contender in order:
            figures = bench("latency", flags, contender)
            p99[contender] = figures["p99"]
            for percentile in ("p50", "p99"):
                samples[f"{name}: {contender} {percentile}, ms"].append(figures[percentile])
        samples[f"{name}: p99 / relay's"].append(p99["worker"] / p99["relay"])


def plot(samples: Samples, path: Path) -> None:
    names = ["100 a second", *(f"{load:.0%} of the ceiling" for load in LOADS)]
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for contender, colour in (("worker", "tab:blue"), ("relay", "tab:grey")):
        for percentile, style in (("p99", "o-"), ("p50", "o--")):
            medians = [statistics.median(samples[f"{name}: {contender} {percentile}, ms"]) for name in names]
            axes.plot(names, medians, style, color=colour, label=f"{contender} {percentile}")
    axes.set(yscale="log", ylabel="publish to result, ms", xlabel="load; the ceiling is the relay's drain rate")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--guesses", type=int, default=60_000)
    parser.add_argument("--plot", type=Path, default=ROOT / "target/latency.png")
    arguments = parser.parse_args()
    samples: Samples = defaultdict(list)
    order = ["worker", "relay"]
    for _ in range(arguments.rounds):
        ceiling = against_baselines(samples, arguments.guesses, order)
        against_itself(samples, arguments.guesses)
        latencies(samples, ceiling, order)
        order.reverse()
    for backlog in (5 * arguments.guesses, 50 * arguments.guesses):
        figures = bench("drain", f"--guesses {backlog}")
        samples[f"backlog of {backlog}: guesses a second"].append(figures["per_second"])
        samples[f"backlog of {backlog}: memory, MiB"].append(figures["memory_mib"])
    plot(samples, arguments.plot)
    print("| Measure | Median | Least | Most |\n|---|---|---|---|")
    for name, values in samples.items():
        cells = (statistics.median(values), min(values), max(values))
        print(f"| {name} | " + " | ".join(f"{value:,.{0 if value >= 100 else 2}f}" for value in cells) + " |")


if __name__ == "__main__":
    main()
