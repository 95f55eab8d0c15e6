"""The job of `worker bench --measure calls`, on a private Redis and a private PostgreSQL.

Each has 100 rooms of 100 players, who have all played once before the clock starts.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

PEERS = Path(__file__).resolve().parent / "peers"
SECRET = ["0000", "0101", "0202", "0303", "0404", "0505"]
GUESS, ITS_TOTAL = ["0101", "0000", "0202", "0303", "0404", "0909"], 460
ROOMS, SEATS = 100, 10_000
# So many ids that hardly any comes twice.
IDS = 2_000_000_000

# Calls a second, by the names that `worker bench --calls` has.
Rates = dict[str, float]


def output(command: Sequence[str], stdin: str = "") -> str:
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


@contextmanager
def private_server(command: Sequence[str], port: int, user: str | None = None) -> Iterator[None]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, user=user, cwd="/") as server:
        try:
            while not is_listening(port):
                if server.poll() is not None:
                    sys.exit(f"{command[0]} did not start")
                time.sleep(0.05)
            yield
        finally:
            server.terminate()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def check(result: str) -> None:
    if json.loads(result)["total"] != ITS_TOTAL:
        sys.exit(f"a peer scores wrongly: {result}")


def redis(calls: Sequence[str], is_synced: bool) -> Rates:
    if not shutil.which("redis-server"):
        sys.exit("this needs redis-server, redis-cli and redis-benchmark")
    port = free_port()
    address = ["-h", "127.0.0.1", "-p", str(port)]
    cli = ["redis-cli", *address]
    with tempfile.TemporaryDirectory() as folder:
        settings = ["--bind", "127.0.0.1", "--port", str(port), "--dir", folder, "--save", "", "--appendonly", "yes"]
        settings += ["--appendfsync", "always" if is_synced else "everysec", "--auto-aof-rewrite-percentage", "0"]
        with private_server(["redis-server", *settings], port):
            script = output([*cli, "script", "load", (PEERS / "rooms.lua").read_text()]).strip()
            homes = " ".join(f"{symbol} {at}" for at, symbol in enumerate(SECRET, 1))
            lines = [f"hset game:{room:012} state open max_attempts 1000000000 {homes}" for room in range(ROOMS)]
            lines += [f"evalsha {script} 0 {seat:012} {' '.join(GUESS)}" for seat in range(SEATS)]
            check(output(cli, "\n".join(lines)).splitlines()[-1])

            # Each has how many calls to make, the range of its random number, and its command.
            jobs = {
                "guess": (60_000, IDS, f"evalsha {script} 0 __rand_int__ {' '.join(GUESS)}"),
                "board": (300_000, ROOMS, "zrevrange board:__rand_int__ 0 9 withscores"),
                "history": (200_000, SEATS, "lrange history:__rand_int__ 0 9"),
                "result": (400_000, SEATS, "get result:__rand_int__"),
                "get": (400_000, ROOMS, "hmget game:__rand_int__ state max_attempts"),
            }

            def rate(count: int, numbers: int, command: str) -> float:
                load = ["-c", "8", "-P", "16", "-n", str(count), "-r", str(numbers), "--csv", *command.split()]
                return float(output(["redis-benchmark", *address, *load]).splitlines()[-1].split('"')[3])

            return {call: rate(*jobs[call]) for call in calls}


def postgres(calls: Sequence[str], is_synced: bool, seconds: int) -> Rates:
    # Debian keeps these off the path.
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not initdb:
        sys.exit("this needs PostgreSQL, with psql and pgbench")
    tools = Path(initdb).resolve().parent
    # It refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    port = free_port()
    address = ["-h", "127.0.0.1", "-p", str(port), "-U", "bench"]
    code = "'{" + ",".join(GUESS) + "}'"
    # Each has the range of its random number, and its query.
    jobs = {
        "guess": (IDS * 1000, f"select guess(:n, {code})"),
        "board": (ROOMS, "select seat, best, attempts from seats where room = :n order by best desc, reached limit 10"),
        "history": (SEATS, "select body from results where seat = :n order by attempt desc limit 10"),
        "result": (SEATS, "select body from results where id = :n"),
        "get": (ROOMS, "select state, max_attempts from rooms where room = :n"),
    }

    def rate(call: str, clients: int) -> float:
        numbers, query = jobs[call]
        load = ["-n", "-M", "prepared", "-c", str(clients), "-T", str(seconds), "-f", "-", "postgres"]
        report = output([f"{tools}/pgbench", *address, *load], f"\\set n random(0, {numbers - 1})\n{query}\n")
        return float(re.findall(r"^tps = ([\d.]+)", report, re.MULTILINE)[0])

    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        make = [str(initdb), "-D", folder, "-U", "bench", "-A", "trust", "--no-sync", "--locale", "C"]
        subprocess.run(make, stdout=subprocess.DEVNULL, user=user, cwd="/", check=True)
        settings = ["-D", folder, "-h", "127.0.0.1", "-p", str(port), "-k", "", "-c", "shared_buffers=512MB"]
        settings += ["-c", f"synchronous_commit={'on' if is_synced else 'off'}"]
        with private_server([f"{tools}/postgres", *settings], port, user):
            while subprocess.run([f"{tools}/pg_isready", "-q", *address], check=False).returncode:
                time.sleep(0.05)
            psql = [f"{tools}/psql", *address, "-qtA", "-v", "ON_ERROR_STOP=1", "postgres"]
            seat_all = f"select max(guess(n, {code})) from generate_series(0, {SEATS - 1}) n; analyze;"
            check(output(psql, (PEERS / "rooms.sql").read_text() + seat_all))
            # A connection is a process, so fewer are faster, until they wait for the disk.
            return {call: max(rate(call, 8), rate(call, 48) if call == "guess" else 0) for call in calls}
