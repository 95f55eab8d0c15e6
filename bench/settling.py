"""Compares how fast two workers settle many games at once, and times the first one's audit.

Each measurement has a private server of its own. It fails unless every game settles and both workers pay the same.
"""

import argparse
import base64
import json
import random
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

from against_release import spread
from bus import Bus, Json

SECRET = ["0000", "0101", "0202", "0303", "0404", "0505"]
TYPES = ("classic", "golden", "blind")
PLAYERS_A_GAME = 100
POLL_SECONDS = 0.05
# A wait fails once its count has stood still for this long.
PATIENCE_SECONDS = 600


@dataclass
class Size:
    games: int
    guesses_a_game: int

    @property
    def guesses(self) -> int:
        return self.games * self.guesses_a_game

    @property
    def public_results(self) -> int:
        """A blind game's results are not on the results stream."""
        return sum(self.guesses_a_game for game in range(self.games) if TYPES[game % len(TYPES)] != "blind")

    def __str__(self) -> str:
        return f"{self.games:,} games of {self.guesses_a_game:,} guesses"


@dataclass
class Measured:
    scoring_seconds: float
    settling_seconds: float
    paid: dict[str, Json]
    # By the state that the games were in.
    audit_seconds: dict[str, float] = field(default_factory=dict)


@dataclass
class Round:
    current: Measured
    released: Measured


@dataclass
class Site:
    """One worker binary on a private server."""

    worker: str
    url: str
    bus: Bus

    @contextmanager
    def working(self) -> Iterator[None]:
        with running([self.worker, "run", "--server", self.url, "--log-level", "warn", "--http", "off"]):
            yield

    def stream_state(self, stream: str) -> Json:
        state: Json = self.bus.request(f"$JS.API.STREAM.INFO.SCORING_{stream}", {})["state"]
        return state

    def is_idle(self) -> bool:
        """Whether the workers' consumer has no work left. Releases differ in which stream it is on."""
        for stream in self.bus.request("$JS.API.STREAM.NAMES", {})["streams"]:
            if stream.startswith("SCORING_"):
                for consumer in self.bus.request(f"$JS.API.CONSUMER.LIST.{stream}", {})["consumers"]:
                    if consumer["name"] == "workers":
                        return not consumer["num_pending"] and not consumer["num_ack_pending"]
        return False


@contextmanager
def running(command: list[str]) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait()


@contextmanager
def private_site(harness: str, worker: str) -> Iterator[Site]:
    """`dev` finds a server and cleans up after it. Its own worker idles in another namespace."""
    dev = [harness, "dev", "--port", "0", "--workers", "1", "--namespace", "idle", "--http", "off"]
    with running(dev) as process:
        assert process.stdout
        url = re.search(r"nats://[\d.:]+", process.stdout.readline())
        if not url:
            sys.exit("the server did not start")
        with closing(Bus(url[0])) as bus:
            yield Site(worker, url[0], bus)


def wait_for(what: str, wanted: int, count: Callable[[], int]) -> None:
    seen, changed_at = 0, time.monotonic()
    while (now := count()) < wanted:
        if now != seen:
            seen, changed_at = now, time.monotonic()
        if time.monotonic() - changed_at > PATIENCE_SECONDS:
            sys.exit(f"stuck at {seen:,} of {wanted:,} {what}")
        time.sleep(POLL_SECONDS)


def interleaved_guesses(size: Size) -> Iterator[bytes]:
    """The same on every call. None is perfect, as that would end its game early."""
    dice = random.Random(0)
    drawn = (dice.choices(SECRET, k=len(SECRET)) for _ in range(1_000))
    codes = [json.dumps(code) for code in drawn if code != SECRET]
    for turn in range(size.guesses_a_game):
        for game in range(size.games):
            who = f'"id":"t{turn}","game":"g{game}","player":"p{turn % PLAYERS_A_GAME}"'
            yield f'{{{who},"guess":{dice.choice(codes)}}}'.encode()


def create_and_load(site: Site, size: Size, settings: Json) -> None:
    """Leaves the guesses as a backlog, so that scoring can be timed apart from loading."""
    games = [
        {"id": f"g{game}", "type": TYPES[game % len(TYPES)], "secret": SECRET, "pool": 1000, **settings}
        for game in range(size.games)
    ]
    with site.working():
        site.bus.request("scoring.api.game.list", {})
        site.bus.request_all("scoring.api.game.create", games)
    began = time.monotonic()
    last = site.stream_state("GUESSES")["last_seq"] + size.guesses
    if site.bus.store_all("scoring.guesses", interleaved_guesses(size)) != last:
        sys.exit("the server dropped some guesses")
    note(f"loaded {size} in {time.monotonic() - began:.1f} s")


def time_scoring(site: Site, size: Size) -> float:
    began = time.monotonic()
    wait_for("results", size.public_results, lambda: site.stream_state("RESULTS")["messages"])
    wait_for("idle consumers", 1, site.is_idle)
    seconds = time.monotonic() - began
    note(f"scored in {seconds:.1f} s")
    return seconds


def time_settling(site: Site, size: Size, began: datetime) -> float:
    """Goes by the last settlement's stamp. The server is on this machine, so the clock is the same."""
    wait_for("settlements", size.games, lambda: site.stream_state("SETTLEMENTS")["messages"])
    last = datetime.fromisoformat(site.stream_state("SETTLEMENTS")["last_ts"])
    seconds = (last - began).total_seconds()
    note(f"settled in {seconds:.1f} s")
    return seconds


def time_audit(site: Site, size: Size) -> float:
    began = time.monotonic()
    audit = [site.worker, "audit", "--json", "--server", site.url]
    report = subprocess.run(audit, stdout=subprocess.PIPE, check=True).stdout
    seconds = time.monotonic() - began
    if json.loads(report.splitlines()[-1])["summary"]["guesses"] != size.guesses:
        sys.exit("the audit did not see every guess")
    note(f"audited in {seconds:.1f} s")
    return seconds


def read_payments(site: Site, size: Size) -> dict[str, Json]:
    queries = [{"last_by_subj": f"scoring.settled.g{game}"} for game in range(size.games)]
    paid = {}
    for reply in site.bus.request_all("$JS.API.STREAM.MSG.GET.SCORING_SETTLEMENTS", queries):
        settlement = json.loads(base64.b64decode(reply["message"]["data"]))
        if not settlement["payouts"] or settlement.get("incomplete"):
            sys.exit(f"game {settlement['game']} was not paid in full")
        paid[settlement["game"]] = {key: settlement[key] for key in ("ended_by", "pool", "unpaid", "payouts")}
    return paid


def close_together(site: Site, size: Size, audit_when: list[str]) -> Measured:
    create_and_load(site, size, {})
    audits = {}
    with site.working():
        scoring = time_scoring(site, size)
        if "open" in audit_when:
            audits["open"] = time_audit(site, size)
        first_close = datetime.now(UTC)
        site.bus.request_all("scoring.api.game.close", [{"game": f"g{game}"} for game in range(size.games)])
        settling = time_settling(site, size, first_close)
        if "settled" in audit_when:
            audits["settled"] = time_audit(site, size)
    return Measured(scoring, settling, read_payments(site, size), audits)


def share_a_deadline(site: Site, size: Size, lead_seconds: float) -> Measured:
    deadline = datetime.fromtimestamp(round(time.time() + lead_seconds), UTC)
    create_and_load(site, size, {"ends_at": deadline.isoformat()})
    with site.working():
        scoring = time_scoring(site, size)
        if datetime.now(UTC) >= deadline:
            sys.exit("the deadline came before the guesses were scored; raise --lead")
        settling = time_settling(site, size, deadline)
    return Measured(scoring, settling, read_payments(site, size))


def compare(flags: argparse.Namespace, measure: Callable[[Site, str], Measured]) -> list[Round]:
    """The order swaps each round, as a shared machine's speed drifts."""
    rounds = []
    order = [("current", flags.current), ("released", flags.released)]
    for _ in range(flags.rounds):
        measured = {}
        for name, worker in order:
            note(f"{name}: {worker}")
            with private_site(flags.current, worker) as site:
                measured[name] = measure(site, name)
        if measured["current"].paid != measured["released"].paid:
            sys.exit("the two workers paid differently")
        rounds.append(Round(**measured))
        order.reverse()
    return rounds


def row(case: str, pairs: list[tuple[float, float]]) -> str:
    """Each pair is a round's seconds, and those that they are compared with."""
    cells = [
        case,
        spread([ours for ours, _ in pairs], 2),
        spread([other for _, other in pairs], 2),
        spread([other / ours for ours, other in pairs], 2),
    ]
    return f"| {' | '.join(cells)} |"


def settling_row(case: str, rounds: list[Round]) -> str:
    pairs = [(each.current.settling_seconds, each.released.settling_seconds) for each in rounds]
    return row(f"Settling {case}, against the release", pairs)


def closing_rows(flags: argparse.Namespace) -> list[str]:
    size = Size(flags.closed_games, flags.closed_guesses)
    rounds = compare(flags, lambda site, name: close_together(site, size, flags.audit if name == "current" else []))
    scoring = [(each.current.scoring_seconds, each.released.scoring_seconds) for each in rounds]
    rows = [settling_row(f"{size}, closed together", rounds), row("Scoring them, against the release", scoring)]
    for state in flags.audit:
        pairs = [(each.current.audit_seconds[state], each.current.scoring_seconds) for each in rounds]
        rows.append(row(f"Auditing them while {state}, against scoring them", pairs))
    return rows


def deadline_rows(flags: argparse.Namespace) -> list[str]:
    size = Size(flags.deadline_games, flags.deadline_guesses)
    lead_seconds = flags.lead or 8 + size.games / 500 + size.guesses / 5_000
    rounds = compare(flags, lambda site, _: share_a_deadline(site, size, lead_seconds))
    return [settling_row(f"{size} with one deadline", rounds)]


def note(line: str) -> None:
    print(line, file=sys.stderr)


def main() -> None:
    cases = {"closed": closing_rows, "deadline": deadline_rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("current", help="the worker that is measured")
    parser.add_argument("released", help="the worker that it is compared with")
    parser.add_argument("--only", choices=cases, help="measure one case")
    parser.add_argument("--rounds", type=int, default=1, help="an even number lets each go first as often")
    parser.add_argument("--closed-games", type=int, default=1_000, help="how many games are closed together")
    parser.add_argument("--closed-guesses", type=int, default=1_000, help="the guesses in each of them")
    parser.add_argument("--deadline-games", type=int, default=5_000, help="how many games share a deadline")
    parser.add_argument("--deadline-guesses", type=int, default=10, help="the guesses in each of them")
    parser.add_argument("--lead", type=float, help="seconds to create, load and score in before the deadline")
    parser.add_argument(
        "--audit",
        nargs="*",
        choices=("open", "settled"),
        default=["settled"],
        help="when to audit the games that are closed together; `open` warms the server for their settling",
    )
    flags = parser.parse_args()
    rows = [line for name, rows_of in cases.items() if flags.only in (None, name) for line in rows_of(flags)]
    print("| Case | Seconds | The other's | Times as fast |")
    print("|---|---|---|---|")
    print(*rows, sep="\n")


if __name__ == "__main__":
    main()
