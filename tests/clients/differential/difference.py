"""Where two brokers parted, with what is needed to tell whether that is intended."""

from dataclasses import dataclass, field
from typing import Any

from .player import CONNECTION_OF
from .steps import Outcome, Step
from .wire import Fields, Typed


def plain(value: Any) -> Any:
    return value.value if isinstance(value, Typed) else value


@dataclass
class Queue:
    name: str
    arguments: Fields
    # The `basic.consume` of each consumer that it has had.
    consumers: dict[str, Fields] = field(default_factory=dict)
    # The consumers that it lost when their channels closed.
    closed: set[str] = field(default_factory=set)
    # How many messages were fetched from it with `basic.get`, to be settled later.
    fetched: int = 0
    # What it handed out, and the most that it had ready, before the last step.
    seen: list[Fields] = field(default_factory=list)
    most_ready: int = 0

    @property
    def quorum(self) -> bool:
        return self.arguments.get("x-queue-type") == "quorum"

    @property
    def single_active(self) -> bool:
        return bool(self.arguments.get("x-single-active-consumer"))

    @property
    def refuses_when_full(self) -> bool:
        return self.arguments.get("x-overflow") in ("reject-publish", "reject-publish-dlx")

    @property
    def holds_dead_letters(self) -> bool:
        return self.arguments.get("x-dead-letter-strategy") == "at-least-once"

    @property
    def drops_head(self) -> bool:
        limited = self.arguments.keys() & {"x-max-length", "x-max-length-bytes"}
        return bool(limited) and self.arguments.get("x-overflow", "drop-head") == "drop-head"

    def may_exceed(self, ready: int) -> bool:
        """Whether it can be past a limit with that many messages, whose sizes are not known."""
        most = 0 if "x-max-length-bytes" in self.arguments else self.arguments.get("x-max-length")
        return most is not None and (ready > most or self.holds_dead_letters)

    def lane(self, message: Fields) -> int:
        """The priority that counts here."""
        priority = message.get("priority", 0)
        return int(priority > 4) if self.quorum else min(priority, self.arguments.get("x-max-priority", 0))


@dataclass
class Scene:
    """The queues and consumers that RabbitMQ has accepted so far."""

    queues: dict[str, Queue] = field(default_factory=dict)
    # By channel.
    last_declared: dict[int, str] = field(default_factory=dict)
    # The channel of each consumer that is still subscribed.
    consuming: dict[str, int] = field(default_factory=dict)
    # The consumers that the last step ended by closing their channel.
    just_closed: set[str] = field(default_factory=set)
    # The outcome of the step before the last.
    before: Outcome = field(default_factory=Outcome)

    def note(self, step: Step, outcome: Outcome) -> None:
        fields = step.fields | (outcome.replies[0][1] if outcome.replies else {})
        self.just_closed = set()
        for method, _ in outcome.replies:
            if method.startswith("channel.close"):
                self._close({step.channel})
            elif method.startswith("connection.close"):
                self._close({n for n, on in CONNECTION_OF.items() if on == CONNECTION_OF[step.channel]})
        match "" if outcome.error else step.method:
            case "queue.declare":
                name = self.last_declared[step.channel] = fields["queue"]
                if name not in self.before.queues:
                    arguments = fields.get("arguments", {})
                    self.queues[name] = Queue(name, {key: plain(value) for key, value in arguments.items()})
            case "basic.consume" if queue := self.target(step):
                queue.consumers[fields["consumer"]] = fields
                self.consuming[fields["consumer"]] = step.channel
            case "basic.get" if (queue := self.target(step)) and "body" in fields:
                queue.fetched += not fields.get("no_ack")
            case "basic.cancel" if self.consuming.get(fields["consumer"]) == step.channel:
                del self.consuming[fields["consumer"]]

    def agreed(self, step: "Difference") -> None:
        """Both brokers did the same in the last step."""
        self.before = step.theirs
        for queue in self.queues.values():
            queue.seen += step.handed_out(queue, step.theirs)
            queue.most_ready = max(queue.most_ready, self.before.ready(queue.name))

    def _close(self, channels: set[int]) -> None:
        self.just_closed |= {tag for tag, on in self.consuming.items() if on in channels}
        for queue in self.queues.values():
            queue.closed |= self.just_closed & queue.consumers.keys()
        self.consuming = {tag: on for tag, on in self.consuming.items() if on not in channels}

    def target(self, step: Step) -> Queue | None:
        """The queue that a step names."""
        if "queue" not in step.fields:
            return None
        return self.queues.get(step.fields["queue"] or self.last_declared.get(step.channel, ""))


@dataclass
class Difference:
    # The brokers agree on all of these but the last.
    steps: list[Step]
    scene: Scene
    ours: Outcome
    theirs: Outcome

    @property
    def step(self) -> Step:
        return self.steps[-1]

    @property
    def parts(self) -> list[str]:
        """The fields of the outcomes that differ."""
        return [name for name, value in vars(self.ours).items() if value != vars(self.theirs)[name]]

    @property
    def kind(self) -> tuple[str, str, str]:
        """Enough to keep a shrinking sequence from sliding to another fault."""
        return self.step.method, self.ours.error[:30], self.theirs.error[:30]

    @property
    def queues(self) -> list[Queue]:
        """The queues whose counts, deliveries or replies differ."""
        ours, theirs = self.ours, self.theirs
        return [
            queue
            for name, queue in self.scene.queues.items()
            if ours.queues.get(name) != theirs.queues.get(name)
            or any(ours.deliveries.get(tag) != theirs.deliveries.get(tag) for tag in queue.consumers)
            or (ours.replies != theirs.replies and queue is self.scene.target(self.step))
        ]

    def handed_out(self, queue: Queue, outcome: Outcome) -> list[Fields]:
        """The messages of `queue` that reached a client in one of the two outcomes."""
        if self.step.method == "basic.get" and queue is self.scene.target(self.step):
            return [fields for method, fields in outcome.replies if method == "basic.get-ok"]
        return [each for tag in queue.consumers for each in outcome.deliveries.get(tag, [])]

    def pairs(self, queue: Queue) -> list[tuple[Fields, Fields]]:
        """What the brokers handed out from `queue`, side by side. Nothing, unless it is as many."""
        ours, theirs = self.handed_out(queue, self.ours), self.handed_out(queue, self.theirs)
        return list(zip(ours, theirs, strict=True)) if len(ours) == len(theirs) else []

    def swaps(self, queue: Queue) -> list[tuple[Fields, Fields]]:
        """The pairs that are not the same message."""
        return [(our, their) for our, their in self.pairs(queue) if our["body"] != their["body"]]

    def surplus(self, queue: Queue) -> int:
        """How many more messages RabbitMQ has ready in `queue`, or has just handed out from it."""
        ours, theirs = (
            side.ready(queue.name) + len(self.handed_out(queue, side)) for side in (self.ours, self.theirs)
        )
        return theirs - ours

    def __str__(self) -> str:
        lines = [f"    {step!r}," for step in self.steps]
        for part in self.parts:
            lines.append(f"  {part} after the last step")
            lines.append(f"    HutchMQ:  {vars(self.ours)[part]}")
            lines.append(f"    RabbitMQ: {vars(self.theirs)[part]}")
        return "\n".join(lines)
