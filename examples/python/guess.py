"""Publish one Codemojex guess and print its outcome as a line of JSON.

Start a server and workers with `worker dev`, then:

    pip install -r requirements.txt
    python guess.py

NATS_URL names another server. For the `game` role there, also set NATS_USER=game, NATS_PASSWORD and
NATS_JS_DOMAIN=scoring. As with `worker submit`, the exit code is 0 for a result, 1 for a rejection and 3 for no answer.
docs/protocol.md describes the subjects and messages.
"""

import asyncio
import json
import os
import sys
import uuid
from typing import Any

import nats
import nats.errors
from nats.aio.client import Client
from nats.js import JetStreamContext
from nats.js.errors import NoStreamResponseError, NotFoundError, ServiceUnavailableError

TIMEOUT_SECONDS = 30
ATTEMPT_SECONDS = 2
POLL_SECONDS = 0.1

# A message was lost, or the server is starting again.
NO_ANSWER = (nats.errors.TimeoutError, NoStreamResponseError, ServiceUnavailableError)


def raise_if_denied(connection: Client) -> None:
    """The server does not answer a request that it denies, but reports that on the connection."""
    if (error := connection.last_error) and "permissions violation" in str(error):
        raise error


async def publish(connection: Client, js: JetStreamContext, guess: dict[str, Any]) -> None:
    """Send the guess until the broker confirms or refuses it."""
    while True:
        try:
            # No Nats-Msg-Id: the workers store one result per id, however many copies arrive.
            await js.publish("scoring.guesses", json.dumps(guess).encode())
            return
        except NO_ANSWER:
            raise_if_denied(connection)
            await asyncio.sleep(POLL_SECONDS)


async def last_message(js: JetStreamContext, stream: str, subject: str) -> dict[str, Any] | None:
    """Return the body of the stream's last message on the subject, if it has one."""
    try:
        message = await js.get_last_msg(stream, subject)
    except NotFoundError:
        return None
    return dict(json.loads(message.data)) if message.data else None


async def outcome(connection: Client, js: JetStreamContext, guess_id: str) -> dict[str, Any]:
    """Poll for the result or the rejection of a guess. `_` in a subject stands for no game.

    The id is fresh, so any outcome under it is ours. A service that reuses ids must also compare a result's player and
    guess, and a rejection's `sequence` with the one in its publish confirmation.
    """
    while True:
        try:
            if result := await last_message(js, "SCORING_RESULTS", f"scoring.results._.{guess_id}"):
                return result
            if rejection := await last_message(js, "SCORING_REJECTED", f"scoring.rejected._.{guess_id}.*"):
                return rejection
        except NO_ANSWER:
            raise_if_denied(connection)
        await asyncio.sleep(POLL_SECONDS)


async def connect() -> Client:
    """Connect as the environment says. An empty variable counts as unset."""
    return await nats.connect(
        (os.environ.get("NATS_URL") or "nats://127.0.0.1:4222").split(","),
        user=os.environ.get("NATS_USER") or None,
        password=os.environ.get("NATS_PASSWORD") or None,
        reconnect_time_wait=0.5,
        error_cb=report,
    )


async def main() -> int:
    guess_id = uuid.uuid4().hex
    guess = {
        "id": guess_id,
        "secret": ["🍎", "🍌", "🍇", "🍓", "🍒", "🍑"],
        "guess": ["🍌", "🍎", "🍇", "🍓", "🍒", "🍑"],
    }
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS), await connect() as connection:
            js = connection.jetstream(domain=os.environ.get("NATS_JS_DOMAIN") or None, timeout=ATTEMPT_SECONDS)
            await publish(connection, js, guess)
            answer = await outcome(connection, js, guess_id)
    except TimeoutError:
        print(f"no outcome for {guess_id} in {TIMEOUT_SECONDS} s: are the server and a worker up?", file=sys.stderr)
        return 3
    except nats.errors.Error as error:
        await report(error)
        return 3
    print(json.dumps(answer, ensure_ascii=False))
    return 1 if "code" in answer else 0


async def report(error: Exception) -> None:
    """Print an error as one line, in place of the client's traceback."""
    print(error, file=sys.stderr)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
