"""The arcade's books balance under chaos. Those of its naive variants balance only on a healthy bus."""

import asyncio

import pytest
from arcade import Arcade
from game_service import TIMEOUT_SECONDS, ask, connect
from naive import MakesNewIdOnRetry, PaysOnEachDelivery, ReliesOnLiveSubject

GAME = {"id": "g", "secret": "🍎🍌🍇🍓🍒🍑", "pool": 1000}
TURNS = [("ada", "🍑🍒🍓🍇🍌🍎"), ("bob", "🍌🍎🍓🍇🍒🍑"), ("ada", "🍌🍎🍇🍓🍒🍑"), ("bob", "🍑🍌🍇🍓🍒🍎")]
MISTAKES = {
    PaysOnEachDelivery: "the prize was not paid once",
    MakesNewIdOnRetry: "the attempts that count are not those that were sold",
    ReliesOnLiveSubject: "a player has paid and got no result",
}


async def run_a_game(service: type[Arcade]) -> None:
    async with asyncio.timeout(TIMEOUT_SECONDS), connect() as bus:
        arcade = service(bus)
        await ask(bus, "game.create", GAME)
        for player, code in TURNS:
            await arcade.play("g", player, code)
        await ask(bus, "game.close", {"game": "g"})
        while not arcade.winnings:
            await arcade.pay_all()
        board = await ask(bus, "board", {"game": "g"})

    counted = {row["player"]: row["attempts"] for row in board["rows"]}
    assert counted == arcade.attempts_sold, "the attempts that count are not those that were sold"
    assert +arcade.winnings == {"ada": 1000}, "the prize was not paid once"


def test_the_books_balance_under_chaos(chaotic_bus: None) -> None:
    asyncio.run(run_a_game(Arcade))


@pytest.mark.parametrize("service", MISTAKES)
def test_a_healthy_bus_hides_the_mistake(calm_bus: None, service: type[Arcade]) -> None:
    asyncio.run(run_a_game(service))


@pytest.mark.parametrize("service", MISTAKES)
def test_chaos_shows_the_mistake(chaotic_bus: None, service: type[Arcade]) -> None:
    with pytest.raises((AssertionError, LookupError), match=MISTAKES[service]):
        asyncio.run(run_a_game(service))


if __name__ == "__main__":  # Without pytest: worker dev --chaos --roles --port 0 -- python test_arcade.py
    asyncio.run(run_a_game(Arcade))
