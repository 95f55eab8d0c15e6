"""Gives a test a bus of its own. `worker` must be on PATH, and SEEDS chooses the chaos: "7", or "1 2 3"."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import pytest


@contextmanager
def worker_dev(environment: pytest.MonkeyPatch, *flags: str) -> Iterator[None]:
    """Run `worker dev`, and point SCORING_URL at it, and the NATS_ variables as the `game` role."""
    command = ["worker", "dev", "--json", "--port", "0", "--http", "127.0.0.1:0", "--roles", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as dev:
        assert dev.stdout
        try:
            first_line = dev.stdout.readline()
            assert first_line, "worker dev did not start; its standard error says why"
            ready = json.loads(first_line)
            for name in [name for name in os.environ if name.startswith("NATS_")]:
                environment.delenv(name)  # They are for another server.
            environment.setenv("SCORING_URL", ready["http_url"])
            environment.setenv("NATS_URL", ready["url"])
            environment.setenv("NATS_JS_DOMAIN", ready["js_domain"])
            environment.setenv("NATS_USER", ready["roles"]["game"]["user"])
            environment.setenv("NATS_PASSWORD", ready["roles"]["game"]["password"])
            yield
        finally:
            dev.terminate()
            print(dev.stdout.read().decode())  # What the chaos did. pytest shows it if the test fails.
    assert dev.returncode == 0, f"worker dev exited with {dev.returncode}; its output says why"


@pytest.fixture(params=os.environ.get("SEEDS", "").replace(",", " ").split() or ["1"])
def chaotic_bus(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    with worker_dev(monkeypatch, "--chaos", "--seed", request.param):
        yield
