"""Child processes, the broker among them, and waiting for what they do."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pika

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("HUTCHMQ_BINARY", ROOT / "target/debug/hutchmq")).resolve()

# Seconds to wait for anything. Only a failing test waits this long.
PATIENCE = 60

T = TypeVar("T")


def wait_until(condition: Callable[[], T | None], what: str) -> T:
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {PATIENCE} s for {what}"
        time.sleep(0.02)
    return value


class Process:
    """A program in a process group of its own, with all its output in a file."""

    def __init__(self, command: list[str | Path], log: Path, env: dict[str, str]) -> None:
        self.log = log
        with log.open("wb") as output:
            self.child = subprocess.Popen(
                command,
                cwd=log.parent,
                env=os.environ | env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_for(self, pattern: str) -> re.Match[str]:
        """Waits until the output matches `pattern`."""

        def search() -> re.Match[str] | None:
            status = self.child.poll()
            match = re.search(pattern, self.output())
            assert match or status is None, f"exit status {status} before printing {pattern!r}"
            return match

        return wait_until(search, f"{pattern!r} in {self.log}")

    def stop(self) -> int:
        """Asks the program to end, and returns its exit status."""
        self.child.terminate()
        return self.child.wait(PATIENCE)

    def kill(self) -> None:
        """Ends the program and its children with no chance to clean up."""
        with suppress(ProcessLookupError):
            os.killpg(self.child.pid, signal.SIGKILL)
        self.child.wait()


@dataclass(frozen=True)
class Broker:
    """Where a running broker listens."""

    amqp_url: str
    http_url: str
    mqtt_port: int | None = None
    stomp_port: int | None = None

    def connect(self) -> pika.Connection:
        return pika.Connection(pika.URLParameters(self.amqp_url))

    def ready(self, queue: str) -> int:
        """How many messages in `queue` await delivery."""
        with self.connect() as connection:
            return connection.channel().queue_declare(queue, passive=True).method.message_count
