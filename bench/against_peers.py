"""Puts the worker's calls beside the release's, PostgreSQL's and Redis's, and draws a chart of them.

A shared machine's speed drifts, so every ratio is taken within a round, and the order swaps each round.
"""

import argparse
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import databases
from against_release import Case, run, spread
from databases import Rates
from matplotlib.figure import Figure

SECONDS = 2
CALLS = {"guess": "`guess`", "board": "`board`", "history": "`history`", "result": "`result`", "get": "`game.get`"}
NO_SUBJECTS, THREE, SYNCED = "`guess`, `--archive-after 0`", "`guess`, three workers", "`guess`, every write synced"
ROWS = [CALLS["guess"], THREE, NO_SUBJECTS, SYNCED, *list(CALLS.values())[1:]]
WORKER, OTHERS = "The worker", ("The release", "PostgreSQL", "Redis")

# Each contender's rates in each row, one for each round.
Samples = defaultdict[tuple[str, str], list[float]]


def of_worker(harness: str, worker: str) -> Rates:
    def rates(calls: str, *flags: str) -> Rates:
        case = Case("calls", ["--in-flight", "128", "--duration", f"{SECONDS}s", "--calls", calls, *flags], {})
        return {call: rate["per_second"] for call, rate in run(harness, worker, case, [])[0]["rates"].items()}

    measured = {CALLS[call]: rate for call, rate in rates(",".join(CALLS)).items()}
    measured[THREE] = rates("guess", "--workers", "3")["guess"]
    measured[SYNCED] = rates("guess", "--sync-always")["guess"]
    # The release has no such setting.
    measured[NO_SUBJECTS] = rates("guess", "--no-subjects")["guess"] if worker == harness else measured[CALLS["guess"]]
    return measured


def of_database(measure: Callable[[list[str], bool], Rates]) -> Rates:
    measured = {CALLS[call]: rate for call, rate in measure(list(CALLS), False).items()}
    measured[THREE] = measured[NO_SUBJECTS] = measured[CALLS["guess"]]
    measured[SYNCED] = measure(["guess"], True)["guess"]
    return measured


def draw(samples: Samples, path: Path) -> None:
    rows = [CALLS["guess"], NO_SUBJECTS, SYNCED, CALLS["board"]]
    figure = Figure(figsize=(9, 4), layout="constrained")
    for axes, row in zip(figure.subplots(2, 2).flat, rows, strict=True):
        names = [WORKER, *OTHERS]
        medians = [statistics.median(samples[name, row]) for name in names]
        bars = axes.barh(names, medians, color=["tab:blue", *["silver"] * len(OTHERS)])
        axes.bar_label(bars, fmt="{:,.0f}", padding=3)
        axes.set_title(row.replace("`", ""), loc="left", fontsize=11)
        axes.set(xticks=[], xlim=(0, 1.2 * max(medians)))
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle("Calls a second, on two cores")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("current", help="the worker that is measured")
    parser.add_argument("released", help="the worker that it is compared with")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", type=Path, default=Path("target/peers.png"))
    flags = parser.parse_args()
    contenders: list[tuple[str, Callable[[], Rates]]] = [
        (WORKER, lambda: of_worker(flags.current, flags.current)),
        (OTHERS[0], lambda: of_worker(flags.current, flags.released)),
        (OTHERS[1], lambda: of_database(lambda calls, is_synced: databases.postgres(calls, is_synced, SECONDS))),
        (OTHERS[2], lambda: of_database(databases.redis)),
    ]
    samples: Samples = defaultdict(list)
    for _ in range(flags.rounds):
        for name, measure in contenders:
            rates = measure()
            print(f"{name}: {rates}", file=sys.stderr)
            for row, rate in rates.items():
                samples[name, row].append(rate)
        contenders.reverse()

    print(f"| A second | {WORKER} | ÷ the release | ÷ PostgreSQL | ÷ Redis |\n|---|---|---|---|---|")
    for row in ROWS:
        ours = samples[WORKER, row]
        ratios = ([one / other for one, other in zip(ours, samples[name, row], strict=True)] for name in OTHERS)
        print(f"| {row} | {spread(ours, 0)} | {' | '.join(spread(each, 2) for each in ratios)} |")
    draw(samples, flags.chart)


if __name__ == "__main__":
    main()
