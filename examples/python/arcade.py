"""A small service that takes money for guesses and pays prizes. test_arcade.py tests it under `worker dev --chaos`."""

import json
import uuid
from collections import Counter

from game_service import NO_ANSWER, Json, ask, is_all_paid, jetstream, persist, publish
from nats.aio.client import Client


class Arcade:
    """The three attributes stand for tables in a database."""

    def __init__(self, bus: Client) -> None:
        self.bus = bus
        self.attempts_sold: Counter[str] = Counter()
        self.winnings: Counter[str] = Counter()
        self.games_paid: set[str] = set()

    async def play(self, game: str, player: str, code: str) -> Json:
        """Sell one attempt, and return its result."""
        self.attempts_sold[player] += 1
        guess = {"game": game, "id": uuid.uuid4().hex, "player": player, "guess": code}
        return await self.score(guess)

    async def score(self, guess: Json) -> Json:
        sequence = await self.send(guess)
        # Asking always works in the end, where a live announcement comes at most once.
        return await ask(self.bus, "result", {"game": guess["game"], "id": guess["id"], "sequence": sequence})

    async def send(self, guess: Json) -> int:
        # Every retry has the id that was sold, so that the attempt counts once.
        return await publish(self.bus, guess)

    async def pay_all(self) -> None:
        """Pay settlements until `payments` has none that is unacknowledged."""
        payments = await jetstream(self.bus).pull_subscribe_bind("payments", "SCORING_SETTLEMENTS")
        while not await is_all_paid(self.bus, payments):
            try:
                [message] = await payments.fetch(timeout=1)
            except NO_ANSWER:
                continue
            self.pay(json.loads(message.data))
            await persist(self.bus, message.ack_sync)

    def pay(self, settlement: Json) -> None:
        # A settlement may be delivered again, even after its acknowledgement was confirmed.
        if settlement["game"] in self.games_paid:
            return
        self.games_paid.add(settlement["game"])
        for payout in settlement["payouts"]:
            self.winnings[payout["player"]] += payout["amount"]
