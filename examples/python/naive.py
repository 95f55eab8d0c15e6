"""Three mistakes that work on a healthy bus and cost money on a real one. Do not copy them."""

import asyncio
import json
import uuid

from arcade import Arcade
from game_service import NO_ANSWER, POLL_SECONDS, Json, jetstream


class PaysOnEachDelivery(Arcade):
    def pay(self, settlement: Json) -> None:
        for payout in settlement["payouts"]:
            self.winnings[payout["player"]] += payout["amount"]


class MakesNewIdOnRetry(Arcade):
    async def send(self, guess: Json) -> int:
        while True:
            try:
                return (await jetstream(self.bus).publish("scoring.guesses", json.dumps(guess).encode())).seq
            except NO_ANSWER:
                guess["id"] = uuid.uuid4().hex
                await asyncio.sleep(POLL_SECONDS)


class ReliesOnLiveSubject(Arcade):
    async def score(self, guess: Json) -> Json:
        live = await self.bus.subscribe(f"scoring.scored.{guess['game']}.{guess['id']}")
        await self.send(guess)
        try:
            return dict(json.loads((await live.next_msg(timeout=10)).data))
        except TimeoutError:
            raise LookupError("a player has paid and got no result") from None
