"""A paid room with a SQLite wallet. Try it with: worker dev -- python3 paid_room.py

Every step is safe to repeat, so after a crash the program is simply run again.
"""

import json
import os
import sqlite3
import time
from contextlib import suppress
from http.client import HTTPException
from threading import Thread
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

API = os.environ.get("SCORING_URL", "http://127.0.0.1:9464") + "/v1/"
HEADERS = {"Authorization": "Bearer " + os.environ.get("SCORING_KEY", "none")}
ROOM = {"type": "golden", "secret": "🍎🍌🍇🍓🍒🍑", "pool": 100, "weights": [3, 1], "fee": 10, "pool_per_guess": 5}
# A real service stores each turn as it comes in, and so has the same ids after a crash.
TURNS = [("ada", "🍑🍒🍓🍇🍌🍎"), ("bob", "🍌🍎🍓🍇🍒🍑"), ("ada", "🍌🍎🍇🍓🍒🍑"), ("eve", "🍑🍌🍓🍇🍒🍎")]

wallet = sqlite3.connect(os.environ.get("WALLET", ":memory:"), isolation_level=None)
wallet.execute("CREATE TABLE IF NOT EXISTS ledger (key TEXT PRIMARY KEY, player TEXT, currency TEXT, amount INT)")


def book(key: str, player: str, currency: str, amount: int) -> None:
    """Move money once per key."""
    wallet.execute("INSERT OR IGNORE INTO ledger VALUES (?, ?, ?, ?)", (key, player, currency, amount))


def call(endpoint: str, **body: Any) -> Any:
    """Send a request until it is answered."""
    while True:
        try:
            return json.load(urlopen(Request(API + endpoint, json.dumps(body).encode(), HEADERS), timeout=40))
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError) and error.code < 502:
                raise RuntimeError(error.read().decode()) from None
            time.sleep(0.1)


def show_board(game: str) -> None:
    """Print the board whenever it changes, until the game has settled."""
    request = Request(f"{API}watch?game={game}", headers=HEADERS)
    while True:
        with suppress(OSError, HTTPException), urlopen(request, timeout=40) as feed:
            for line in feed:
                if line.startswith(b"data:") and "rows" in (board := json.loads(line[5:])):
                    print(game, "board:", [(row["player"], row["score"]) for row in board["rows"]], flush=True)
                    if board["state"] == "settled":
                        return
        time.sleep(0.1)


def play(game: str, is_spoiled: bool) -> None:
    fee = call("game.create", id=game, **ROOM)["fee"]
    (live_board := Thread(target=show_board, args=[game], daemon=True)).start()
    for turn, (player, code) in enumerate(TURNS):
        if call("guess", game=game, id=turn, player=player, guess=code)["charged"]:
            book(f"{game}.fee.{turn}", player, "coins", -fee)
    if is_spoiled:
        call("game.disqualify", game=game, player="eve", reason="a bot")
    call("game.cancel" if is_spoiled else "game.close", game=game)
    live_board.join()


def pay(game: str, offset: int = 0) -> None:
    """Prizes, clips and refunds are one list."""
    while transfers := call("transfers", game=game, offset=offset)["transfers"]:
        for owed in transfers:
            book(owed["key"], owed["player"], "clips" if owed["kind"] == "clips" else "coins", owed["amount"])
        offset += len(transfers)


for room, is_spoiled in [("monday", False), ("tuesday", True)]:
    play(room, is_spoiled)
    pay(room)
for balance in wallet.execute("SELECT player, sum(amount), currency FROM ledger GROUP BY player, currency"):
    print(*balance)
