"""What the clients did and saw. They share one process, so all times are on one clock."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

NEVER = math.inf


class Reader(StrEnum):
    """The ways in which messages come back. Each has to yield every message of its queue."""

    CLASSIC = "classic"
    QUORUM = "quorum"
    GROUP = "group"
    # These two start after the last fault, so no early delivery hides a later loss from them.
    BACKLOG = "backlog"
    REPLAY = "replay"

    @property
    def queue(self) -> str:
        return "stream" if self in (Reader.GROUP, Reader.REPLAY) else self.value


LIVE_READERS = (Reader.CLASSIC, Reader.QUORUM, Reader.GROUP)
FINAL_READERS = (Reader.BACKLOG, Reader.REPLAY)
QUEUES = ("classic", "quorum", "stream", "backlog")


class Place(NamedTuple):
    """Where a message is in the stream."""

    partition: int
    offset: int


@dataclass(eq=False, slots=True)
class Connection:
    node: int
    opened: float
    closed: float = NEVER


@dataclass(slots=True)
class Publish:
    """A message. None is sent twice, so every duplicate is the broker's."""

    number: int
    connection: Connection
    queues: tuple[str, ...]
    sent: float
    confirmed: float = NEVER
    nacked: float = NEVER


@dataclass(slots=True)
class Delivery:
    # None if no publisher has sent such a body.
    publish: Publish | None
    connection: Connection
    reader: Reader
    time: float
    redelivered: bool
    place: Place | None


@dataclass
class Outage:
    """A time throughout which these nodes are certain to have no majority."""

    nodes: Collection[int]
    start: float
    end: float

    def __str__(self) -> str:
        return f"the outage of the nodes {self.nodes} from {self.start:.3f} to {self.end:.3f}"


@dataclass
class History:
    """Each list is in order of time. A message's number is its index in `publishes`."""

    connections: list[Connection] = field(default_factory=list)
    publishes: list[Publish] = field(default_factory=list)
    deliveries: list[Delivery] = field(default_factory=list)
    outages: list[Outage] = field(default_factory=list)
    # What is wrong at first sight, such as a crash or a missing queue.
    errors: list[str] = field(default_factory=list)

    def save(self, path: Path) -> None:
        with path.open("w") as file:
            for events in (self.outages, self.publishes, self.deliveries):
                file.writelines(f"{event}\n" for event in events)
