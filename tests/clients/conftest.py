"""Gives each test a broker of its own, and ends whatever the test starts."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import pytest

from support import BINARY, Broker, Process

LISTENERS = ("AMQP", "HTTP", "MQTT", "STOMP")


@pytest.fixture
def spawn(tmp_path: Path) -> Iterator[Callable[..., Process]]:
    """`spawn(*command, **env)` starts a program. If the test fails, pytest shows what it printed."""
    processes: list[Process] = []

    def start(*command: str | Path, **env: str) -> Process:
        processes.append(Process(list(command), tmp_path / f"{len(processes)}.log", env))
        return processes[-1]

    yield start
    for process in reversed(processes):
        process.kill()
        print("$", *process.child.args, f"\n{process.output()}")


@pytest.fixture
def broker(spawn: Callable[..., Process], tmp_path: Path) -> Iterator[Broker]:
    """`hutchmq serve` on free ports and an empty data folder. It must survive the test."""
    if not BINARY.is_file():
        pytest.exit(f"there is no {BINARY} (run `cargo build`, or set HUTCHMQ_BINARY)")
    addresses = [f"--{name.lower()}=127.0.0.1:0" for name in LISTENERS]
    server = spawn(BINARY, "serve", *addresses, "--data-dir", tmp_path / "data", "--log-level", "info")
    amqp, http, mqtt, stomp = (
        int(server.wait_for(rf"listening for {name} on [\d.]+:(\d+)\s")[1]) for name in LISTENERS
    )
    yield Broker(f"amqp://guest:guest@127.0.0.1:{amqp}/%2f", f"http://127.0.0.1:{http}", mqtt, stomp)
    assert server.stop() == 0


@pytest.fixture
def connect(broker: Broker) -> Iterator[Callable[..., Any]]:
    """`connect(Mqtt, ...)` makes one of the clients in `peers`, and closes it after the test."""
    with ExitStack() as stack:
        yield lambda kind, *arguments, **options: stack.enter_context(
            closing(kind(broker, *arguments, **options))
        )
