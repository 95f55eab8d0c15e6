"""The paid rooms' books balance under chaos, even if they are killed while they pay."""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from conftest import worker_dev

IN_PYTHON = Path(__file__).with_name("paid_room.py")
IN_JAVASCRIPT = Path(__file__).parent.parent / "node/paid_room.mjs"
PATIENCE_SECONDS = 120

# The first room takes 4 fees of 10, and divides 100 + 4 * 5 as 3 to 1. The second gives its fees back.
BALANCES = {("ada", "coins"): 90 - 20, ("bob", "coins"): 30 - 10, ("eve", "coins"): -10, ("eve", "clips"): 36}

# The wallet takes one transfer, and hangs on the second.
TRAP = """
    CREATE TABLE ledger (key TEXT PRIMARY KEY, player TEXT, currency TEXT, amount INT);
    CREATE VIEW endless AS WITH RECURSIVE loop(x) AS (SELECT 1 UNION ALL SELECT x FROM loop) SELECT x FROM loop;
    CREATE TRIGGER trap BEFORE INSERT ON ledger WHEN EXISTS (SELECT 1 FROM ledger WHERE amount > 0)
    BEGIN SELECT count(*) FROM endless; END;
    PRAGMA journal_mode = WAL;
"""


def check_books(*command: str | Path) -> None:
    with TemporaryDirectory() as folder, closing(sqlite3.connect(f"{folder}/wallet")) as wallet:
        settings = os.environ | {"WALLET": f"{folder}/wallet"}
        wallet.executescript(TRAP)
        deadline = time.monotonic() + PATIENCE_SECONDS
        with subprocess.Popen(command, env=settings) as room:
            try:
                while not wallet.execute("SELECT 1 FROM ledger WHERE amount > 0").fetchall():
                    assert room.poll() is None and time.monotonic() < deadline, "it has not begun to pay"
                    time.sleep(0.02)
            finally:
                room.kill()
        wallet.executescript("DROP TRIGGER trap")

        shown = subprocess.check_output(command, env=settings, text=True, timeout=PATIENCE_SECONDS)
        sums = wallet.execute("SELECT player, currency, sum(amount) FROM ledger GROUP BY player, currency")
        assert {(player, currency): total for player, currency, total in sums} == BALANCES, "the books are wrong"
        assert any("board:" in line and "560" in line for line in shown.splitlines()), "no board was shown"


def test_the_books_balance_under_chaos(chaotic_bus: None) -> None:
    check_books(sys.executable, IN_PYTHON)
    check_books("node", IN_JAVASCRIPT)


def test_chaos_shows_a_room_that_makes_a_new_id_when_it_retries(
    monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    mistake = "json.dumps(body | ({'id': time.time_ns()} if endpoint == 'guess' else {}))"
    naive = tmp_path / "naive.py"
    naive.write_text(IN_PYTHON.read_text("utf-8").replace("json.dumps(body)", mistake), "utf-8")
    # Each of its guesses that is stored twice adds to the pool, and is refunded though nobody paid for it.
    with pytest.raises(AssertionError, match="the books are wrong"):
        # Not every seed loses the reply to a guess.
        for seed in range(20):
            with worker_dev(monkeypatch, "--chaos", "--faults", "lose-replies", "--seed", str(seed)):
                check_books(sys.executable, naive)


if __name__ == "__main__":  # Without pytest: worker dev --chaos --port 0 -- python test_paid_room.py
    check_books(sys.executable, IN_PYTHON)
    check_books("node", IN_JAVASCRIPT)
