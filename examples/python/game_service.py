"""Run one blind game from start to finish: create it, play it, close it, pay the winners and show the board.

Start a server and workers with `worker dev`, then:

    pip install -r requirements.txt
    python game_service.py

NATS_URL names another server. For the `game` role there, also set NATS_USER=game, NATS_PASSWORD and
NATS_JS_DOMAIN=scoring. The exit code is 0 once the game is paid, 1 for a refusal, a hold or a false commitment and 3
for no answer. docs/api.md describes the API, and docs/games.md the settlement.
"""

import asyncio
import hashlib
import json
import os
import sys
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import nats
import nats.errors
from nats.aio.client import Client
from nats.js import JetStreamContext
from nats.js.errors import NoStreamResponseError, NotFoundError, ServiceUnavailableError

TIMEOUT_SECONDS = 60
ATTEMPT_SECONDS = 2
POLL_SECONDS = 0.1
KEYBOARD = "🍎🍌🍇🍓🍒🍑🥝🍍"
GUESSES = [
    {"id": "g1", "player": "ada", "guess": "🍎🍌🍇🍓🍒🍑"},
    {"id": "g2", "player": "bob", "guess": "🍍🥝🍑🍒🍓🍇"},
    {"id": "g3", "player": "ada", "guess": "🍇🍓🍎🍍🍌🥝"},
    {"id": "g2", "player": "bob", "guess": "🍍🥝🍑🍒🍓🍇"},  # A repeat, which counts once.
]

Json = dict[str, Any]
T = TypeVar("T")

# A message was lost, or the server or the workers are starting again.
NO_ANSWER = (TimeoutError, nats.errors.NoRespondersError, NoStreamResponseError, ServiceUnavailableError)


class GameError(Exception):
    """An error from the API, or a settlement that must not be paid."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


def raise_if_denied(connection: Client) -> None:
    """The server does not answer a request that it denies, but reports that on the connection."""
    if (error := connection.last_error) and "permissions violation" in str(error):
        raise error


async def persist(connection: Client, attempt: Callable[[], Awaitable[T]]) -> T:
    """Repeat something that is safe to repeat, until it is answered."""
    while True:
        try:
            return await attempt()
        except NO_ANSWER:
            raise_if_denied(connection)
            await asyncio.sleep(POLL_SECONDS)


async def ask(connection: Client, endpoint: str, body: Json) -> Json:
    """Repeat an API request, which is always safe, until it has a final answer."""
    subject, payload = f"scoring.api.{endpoint}", json.dumps(body).encode()
    while True:
        reply = await persist(connection, lambda: connection.request(subject, payload, timeout=ATTEMPT_SECONDS))
        answer: Json = json.loads(reply.data)
        if not (error := answer.get("error")):
            return answer
        # `not_found` is a guess that has no outcome yet.
        if error["code"] not in ("not_found", "unavailable"):
            raise GameError(f"{endpoint}: {error['code']}: {error['message']}", error["code"])
        await asyncio.sleep(POLL_SECONDS)


async def publish(connection: Client, guess: Json) -> int:
    """Send the guess until the broker confirms or refuses it, and return its sequence in the guess stream."""
    # No Nats-Msg-Id: the workers store one result per id, however many copies arrive.
    js, payload = jetstream(connection), json.dumps(guess).encode()
    return (await persist(connection, lambda: js.publish("scoring.guesses", payload))).seq


def jetstream(connection: Client) -> JetStreamContext:
    return connection.jetstream(domain=os.environ.get("NATS_JS_DOMAIN") or None, timeout=ATTEMPT_SECONDS)


def verify(reveal: Json, commitment: str) -> None:
    """Check the revealed secret against the commitment that players saw before play."""
    committed = "\x1e".join([*reveal["secret"], reveal["nonce"]])
    if hashlib.sha256(committed.encode()).hexdigest() != commitment:
        raise GameError("the revealed secret does not match the commitment")
    print(f"commitment verified: the secret was {''.join(reveal['secret'])}")


def pay(settlement: Json) -> None:
    """A game that is held has no settlement yet, so it never gets here."""
    if void := settlement.get("void"):
        # It has no payouts. Its final board has each player's attempts, to refund them by.
        print(f"the game is void ({void}): pay nobody, and refund its players")
        return
    if settlement.get("incomplete"):
        print("the game is incomplete: somebody chose to pay though guesses may be missing")
    for player in settlement.get("disqualified", []):
        print(f"{player} was disqualified")
    # Five payouts at most always fit. With `"more": true`, the final board's rows would give the rest.
    for payout in settlement["payouts"]:
        print(f"pay {payout['amount']} to {payout['player']} for rank {payout['rank']}")


async def settle(connection: Client, game: str, commitment: str) -> None:
    """Wait for the game's settlement, and pay it.

    This looks its one game up, and so takes nothing from a real payer. A long-lived service reads every settlement
    with `js.pull_subscribe_bind("payments", "SCORING_SETTLEMENTS")`, and acknowledges each only after paying. A crash
    before the acknowledgement brings the settlement back, so its ledger must pay once per game id.
    """
    js, subject = jetstream(connection), f"scoring.settled.{game}"
    while True:
        try:
            message = await persist(connection, lambda: js.get_last_msg("SCORING_SETTLEMENTS", subject))
            break
        except NotFoundError:
            await asyncio.sleep(POLL_SECONDS)
    settlement = json.loads(message.data or b"")
    verify(settlement["reveal"], commitment)
    pay(settlement)


async def play(connection: Client) -> None:
    game = uuid.uuid4().hex
    # With no secret given, the workers draw one from the keyboard, and not even this service knows it.
    view = await ask(connection, "game.create", {"id": game, "type": "blind", "keyboard": KEYBOARD, "pool": 1000})
    print(f"game {game} is {view['state']}, with commitment {view['commitment']}")

    for guess in GUESSES:
        sequence = await publish(connection, {"game": game, **guess})
        outcome = await ask(connection, "result", {"game": game, "id": guess["id"], "sequence": sequence})
        print(f"{guess['player']} guessed {guess['guess']}: {json.dumps(outcome)}")

    closed = await ask(connection, "game.close", {"game": game})
    if held := closed.get("held"):
        raise GameError(f"the game is held ({held['code']}) until an operator decides: {held['message']}")
    await settle(connection, game, view["commitment"])

    board = await ask(connection, "board", {"game": game})
    for row in board["rows"]:
        print(f"{row['rank']}. {row['player']}: score {row['score']}, attempts {row['attempts']}")


async def is_all_paid(connection: Client, payments: JetStreamContext.PullSubscription) -> bool:
    """Whether the consumer has no settlement left that is undelivered or unacknowledged."""
    info = await persist(connection, payments.consumer_info)
    return not info.num_pending and not info.num_ack_pending


@asynccontextmanager
async def connect() -> AsyncIterator[Client]:
    """Connect as the environment says. An empty variable counts as unset."""
    connection = await nats.connect(
        (os.environ.get("NATS_URL") or "nats://127.0.0.1:4222").split(","),
        user=os.environ.get("NATS_USER") or None,
        password=os.environ.get("NATS_PASSWORD") or None,
        reconnect_time_wait=0.5,
        error_cb=report,
    )
    try:
        yield connection
    finally:
        # If the connection has only just broken, nats-py's close raises CancelledError. That undoes no work.
        await asyncio.gather(connection.close(), return_exceptions=True)


async def main() -> int:
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS), connect() as connection:
            await play(connection)
    except GameError as error:
        await report(error)
        return 1
    except TimeoutError:
        print(f"the game did not finish in {TIMEOUT_SECONDS} s: are the server and a worker up?", file=sys.stderr)
        return 3
    except nats.errors.Error as error:
        await report(error)
        return 3
    return 0


async def report(error: Exception) -> None:
    """Print an error as one line, in place of the client's traceback."""
    print(error, file=sys.stderr)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
