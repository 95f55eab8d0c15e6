"""The scoring job on FastStream, with the worker's guarantees, for self-contained Codemojex guesses.

It is given what a Python team would reach for: uvloop, orjson, no logging, no model validation, and batches whose
publishes are all in flight at once.
"""

import asyncio
import os
from typing import Any

import orjson
import uvloop
from faststream import AckPolicy, FastStream
from faststream.nats import JStream, NatsBroker, PullSub
from faststream.nats.annotations import JsClient, NatsMessage
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.errors import APIError

NAMESPACE = os.environ["SCORING_NAMESPACE"]
STATUS = ("EXACT", "ADJACENT", "NEAR", "NEAR", "FAR", "MAX")
ALREADY_STORED = 10071

broker = NatsBroker(os.environ["NATS_URL"].split(","), logger=None, serializer=None)


def score(guess: dict[str, Any]) -> bytes:
    homes = {symbol: home for home, symbol in enumerate(guess["secret"])}
    positions, total = [], 0
    for place, symbol in enumerate(guess["guess"]):
        distance = abs(homes[symbol] - place) if symbol in homes else None
        points, status = (0, "MISS") if distance is None else (100 - 20 * distance, STATUS[distance])
        positions.append({"symbol": symbol, "distance": distance, "points": points, "status": status})
        total += points
    summary = {"total": total, "max": 600, "percentage": round(total / 6), "solved": total == 600}
    return orjson.dumps({"id": guess["id"], "rules": "codemojex", **summary, "positions": positions})


async def store(js: JetStreamContext, message: Msg) -> None:
    guess = orjson.loads(message.data)
    headers = {"Nats-Expected-Last-Subject-Sequence": "0", "Scoring-Sequence": str(message.metadata.sequence.stream)}
    try:
        await js.publish(f"{NAMESPACE}.results._.{guess['id']}", score(guess), headers=headers)
    except APIError as error:
        if error.err_code != ALREADY_STORED:
            raise
    await message.ack()


async def undecoded(_message: object) -> None:
    """Each guess is parsed once, in `store`."""


@broker.subscriber(
    f"{NAMESPACE}.guesses",
    stream=JStream(f"{NAMESPACE.upper()}_GUESSES", declare=False),
    durable="workers",
    pull_sub=PullSub(batch_size=500, timeout=0.1, batch=True),
    ack_policy=AckPolicy.MANUAL,
    decoder=undecoded,
    no_reply=True,
)
async def handle(batch: NatsMessage, js: JsClient) -> None:
    messages: Any = batch.raw_message
    await asyncio.gather(*(store(js, message) for message in messages))


if __name__ == "__main__":
    uvloop.run(FastStream(broker, logger=None).run())
