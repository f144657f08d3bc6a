"""What a sequence is made of, and what a broker is seen to do in answer.

In any text, `@` stands for the prefix that keeps one run's names apart from all others. `<queue1>`,
`<consumer1>` and `<reply1>` stand for the first name of that kind that the broker made up, and
`<user>` for the user who is logged in.
"""

from dataclasses import dataclass, field
from typing import Any

from .wire import Fields


@dataclass(frozen=True)
class Held:
    """The tag of the channel's nth unsettled delivery, counting round. With none, no step is taken.

    Plain numbers will not do, because two queues deliver to one channel in either order.
    """

    index: int


@dataclass(frozen=True)
class Settled:
    """The tag that the channel settled last."""


class Step:
    """A method to send. Channels 1 and 2 share a connection, and channel 3 has its own."""

    def __init__(self, channel: int, method: str, **fields: Any) -> None:
        self.channel = channel
        self.method = method
        self.fields = fields

    def __repr__(self) -> str:
        fields = "".join(f", {name}={value!r}" for name, value in self.fields.items())
        return f"Step({self.channel}, {self.method!r}{fields})"


@dataclass
class Outcome:
    """All that follows from a step. Order counts only within one list."""

    # The method that answers the step, or the close that refuses it.
    replies: list[tuple[str, Fields]] = field(default_factory=list)
    # Returns and confirms.
    receipts: list[tuple[str, Fields]] = field(default_factory=list)
    # By consumer tag.
    deliveries: dict[str, list[Fields]] = field(default_factory=dict)
    cancelled: set[str] = field(default_factory=set)
    # The delivery tags that each channel used.
    tags: dict[int, list[int]] = field(default_factory=dict)
    # The ready messages and the consumers of each queue that exists afterwards.
    queues: dict[str, tuple[int, int]] = field(default_factory=dict)

    def ready(self, queue: str) -> int:
        return self.queues.get(queue, (0, 0))[0]

    @property
    def error(self) -> str:
        """The text of the close, or nothing."""
        return next((fields["text"] for _, fields in self.replies if "code" in fields), "")

    @property
    def messages(self) -> list[Fields]:
        """What was fetched or delivered."""
        fetched = [fields for method, fields in self.replies if method == "basic.get-ok"]
        return fetched + [each for _, all_ in sorted(self.deliveries.items()) for each in all_]
