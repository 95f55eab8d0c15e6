"""Times every call in games of many shapes, and what more workers add. A cliff shows as a low row."""

import argparse
import statistics

from against_release import Case, Lines, pick, run, spread

CALLS = ["guess", "board", "around", "history", "result", "get", "list", "mixed"]
SHAPES = {
    "100 games of 100 players": "",
    "1,000 games of 100": "--rooms 1000",
    "20,000 games of 2": "--rooms 20000 --players 2",
    "One game of 200,000": "--rooms 1 --players 200000",
    "Emojis": "--code emojis",
    "Distance Wordle": "--code wordle",
    "1,000 games of 10, with 400 keys": "--rooms 1000 --players 10 --keyboard 400",
    "10 games with 5,000 funds each": "--rooms 10 --funds 5000",
    "Three servers": "--replicas 3",
    "Synced": "--sync-always",
    "Three servers, synced": "--replicas 3 --sync-always",
}

DRAIN = "--kind games --guesses 100000"
BOARDS = "--in-flight 512 --calls board --players 10 --duration 3s"
# Each has its measure, its flags, how many workers are compared with one, and where its figure is.
SCALING: dict[str, tuple[str, str, int, tuple[int | str, ...]]] = {
    "Drain, four workers of a fifth of a core": ("drain", f"{DRAIN} --cpu-share 0.2", 4, (0, "per_second")),
    "Boards, the same": ("calls", f"{BOARDS} --cpu-share 0.2", 4, (0, "rates", "board", "per_second")),
    "The server's CPU for a guess, 16 workers": ("drain", "--kind games", 16, (0, "server_cpu_micros_per_guess")),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worker")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--duration", default="1s", help="of each call in each shape")
    flags = parser.parse_args()

    def bench(measure: str, more: str) -> Lines:
        return run(flags.worker, flags.worker, Case(measure, more.split(), {}), [])

    print(f"| Thousands a second | {' | '.join(CALLS)} |\n|---|{'---|' * len(CALLS)}")
    for name, shape in SHAPES.items():
        load = f"--in-flight 128 --duration {flags.duration} --calls {','.join(CALLS)} {shape}"
        rounds = [bench("calls", load)[0]["rates"] for _ in range(flags.rounds)]
        medians = (statistics.median(each[call]["per_second"] for each in rounds) for call in CALLS)
        print(f"| {name} | {' | '.join(f'{median / 1000:.1f}' for median in medians)} |", flush=True)

    print("\n| Case | ÷ one worker |\n|---|---|")
    for name, (measure, load, workers, path) in SCALING.items():
        ratios = []
        for _ in range(flags.rounds):
            many, one = (pick(bench(measure, f"{load} --workers {count}"), path) for count in (workers, 1))
            ratios.append(many / one)
        print(f"| {name} | {spread(ratios, 2)} |", flush=True)


if __name__ == "__main__":
    main()
