"""Two Golden Rooms: one fills, runs its clock and pays; the other stays short of players and refunds.

Start `worker dev`, then `python golden_room.py`. It connects, and repeats requests, as game_service.py does. It takes
every settlement from `payments`, so do not run it beside a real payer.
"""

import asyncio
import json
import uuid

from game_service import TIMEOUT_SECONDS, GameError, Json, ask, connect, is_all_paid, jetstream, persist
from nats.aio.client import Client

FEE = 10
ROOM = {"type": "golden", "secret": "🍎🍌🍇🍓🍒🍑", "pool": 100, "weights": [3, 1]}
TERMS = {"min_players": 3, "duration": 2, "max_attempts": 2, "pool_per_guess": FEE, "metadata": {"fee": FEE}}
ADA = [("ada", "🍑🍒🍓🍇🍌🍎"), ("ada", "🍌🍎🍇🍓🍒🍑"), ("ada", "🍎🍌🍇🍓🍒🍑")]
OTHERS = [("bob", "🍌🍎🍓🍇🍒🍑"), ("cy", "🍑🍒🍓🍇🍌🍎")]


async def play(bus: Client, guess: Json) -> str:
    try:
        entry = await ask(bus, "guess", guess)
    except GameError as error:
        if error.code != "no_attempts_left":
            raise
        return "has no attempts left"
    verdict = "counted" if entry["counted"] else f"not counted ({entry['reason']})"
    return f"scored {entry['result']['total']}, {verdict}"


async def host(bus: Client, guesses: list[tuple[str, str]]) -> str:
    room = uuid.uuid4().hex
    await ask(bus, "game.create", {"id": room, **ROOM, **TERMS})
    await ask(bus, "game.fund", {"game": room, "id": "sponsor", "amount": 60})
    for number, (player, code) in enumerate(guesses):
        verdict = await play(bus, {"game": room, "id": number, "player": player, "guess": code})
        board = await ask(bus, "board", {"game": room})
        print(f"{player} {verdict}; the pool is {board['pool']}")
    if closes_at := (await ask(bus, "game.get", {"game": room})).get("closes_at"):
        print(f"the clock runs until {closes_at}")
    else:
        await ask(bus, "game.close", {"game": room})  # Nobody else is coming.
    return room


async def final_board(bus: Client, game: str) -> list[Json]:
    rows: list[Json] = []
    while page := (await ask(bus, "board", {"game": game, "offset": len(rows)}))["rows"]:
        rows += page
    return rows


async def pay(bus: Client, settlement: Json) -> None:
    if void := settlement.get("void"):
        fee = settlement.get("metadata", {}).get("fee", 0)
        for row in await final_board(bus, settlement["game"]):
            print(f"refund {row['attempts'] * fee} to {row['player']} ({void})")
    payouts = await final_board(bus, settlement["game"]) if settlement.get("more") else settlement["payouts"]
    for payout in payouts:
        if payout["amount"]:
            print(f"pay {payout['amount']} to {payout['player']}")


async def main() -> None:
    async with asyncio.timeout(TIMEOUT_SECONDS), connect() as bus:
        payments = await jetstream(bus).pull_subscribe_bind("payments", "SCORING_SETTLEMENTS")
        rooms = {await host(bus, ADA + OTHERS), await host(bus, ADA)}
        paid: set[str] = set()  # A real service records this in the transaction that moves the money.
        while not (rooms <= paid and await is_all_paid(bus, payments)):
            [message] = await persist(bus, lambda: payments.fetch(timeout=1))
            settlement = json.loads(message.data)
            if settlement["game"] not in paid:  # A settlement may be delivered twice.
                await pay(bus, settlement)
                paid.add(settlement["game"])
            await persist(bus, message.ack_sync)


if __name__ == "__main__":
    asyncio.run(main())
