"""What a client has to remember about an open channel."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .steps import Held, Settled
from .wire import Fields


class Delivery(NamedTuple):
    """Sorts alike on every broker, whichever queue was first to deliver within a step."""

    step: int
    consumer: str
    tag: int


@dataclass
class Channel:
    held: list[Delivery] = field(default_factory=list)
    # What a rollback hands back. `None` unless the channel is transactional.
    uncommitted: list[Delivery] | None = None
    last_settled: int | None = None
    no_ack_consumers: set[str] = field(default_factory=set)
    # The number of the last publish. `None` unless the channel has confirms.
    published: int | None = None
    unconfirmed: set[int] = field(default_factory=set)

    def resolve(self, tag: int | Held | Settled, multiple: bool) -> int | None:
        """The number to send for `tag`. A multiple covers all of a step's deliveries or none."""
        if isinstance(tag, int):
            return tag
        if isinstance(tag, Settled):
            return self.last_settled
        if not self.held:
            return None
        chosen = sorted(self.held)[tag.index % len(self.held)]
        if multiple:
            return max(each.tag for each in self.held if each.step == chosen.step)
        return chosen.tag

    def sent(self, method: str, fields: Fields) -> None:
        match method:
            case "basic.ack" | "basic.nack" | "basic.reject":
                self._settle(fields["tag"], fields.get("multiple", False))
            case "basic.publish" if self.published is not None:
                self.published += 1
                self.unconfirmed.add(self.published)
            case "basic.recover":
                self.held.clear()
            case "confirm.select":
                self.published = self.published or 0
            case "tx.select":
                self.uncommitted = self.uncommitted or []
            case "tx.commit" | "tx.rollback" if self.uncommitted:
                if method == "tx.rollback":
                    self.held += self.uncommitted
                self.uncommitted = []

    def confirm(self, tag: int, multiple: bool) -> list[int]:
        """The publishes that an ack or a nack from the broker stands for."""
        numbers = sorted({tag} | {each for each in self.unconfirmed if multiple and each < tag})
        self.unconfirmed.difference_update(numbers)
        return numbers

    def _settle(self, tag: int, multiple: bool) -> None:
        settled = [
            each for each in self.held if each.tag == tag or (multiple and (tag == 0 or each.tag < tag))
        ]
        self.held = [each for each in self.held if each not in settled]
        if settled:
            self.last_settled = max(settled).tag
        if self.uncommitted is not None:
            self.uncommitted += settled
