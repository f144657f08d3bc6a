"""Plays a sequence on two brokers, finds where they part, and shrinks it to what matters."""

import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from .difference import Difference, Scene
from .intended import excuse_for, mended
from .player import Player
from .steps import Step

# RabbitMQ does some work where no barrier reaches, such as removing an auto-delete queue. These are
# the pauses, in seconds, after which two outcomes that differ are looked at again.
PAUSES = (0.002, 0.01, 0.04)
LONG_PAUSES = (*PAUSES, 0.2, 0.5)
# A careful run leaves time for such work even if nothing shows that it is under way.
CAREFUL_PAUSE = 0.02
REPEATS = 3


@dataclass
class Result:
    # How many steps had the same outcome on both brokers.
    agreed: int
    difference: Difference | None = None
    excuse: str | None = None

    @property
    def fault(self) -> Difference | None:
        return None if self.excuse else self.difference


@dataclass
class Brokers:
    hutchmq: str
    rabbitmq: str

    def play(self, steps: list[Step], careful: bool = False) -> Result:
        """Stops at the first difference, because the brokers' states are apart from there on."""
        # Prefixes differ only at the end, so that an error text is cut alike in the middle of one.
        prefix = f"diff-{secrets.token_hex(4)}-"
        scene = Scene()
        with Player(self.hutchmq, prefix + "H") as one, Player(self.rabbitmq, prefix + "R") as other:
            for index, step in enumerate(steps):
                ours, theirs = one.take(step), other.take(step)
                if careful:
                    time.sleep(CAREFUL_PAUSE)
                    ours, theirs = one.settle(), other.settle()
                scene.note(step, theirs)
                difference = mended(Difference(steps[: index + 1], scene, ours, theirs))
                for pause in LONG_PAUSES if careful else PAUSES:
                    if not difference.parts:
                        break
                    time.sleep(pause)
                    difference = mended(replace(difference, ours=one.settle(), theirs=other.settle()))
                if difference.parts:
                    return Result(index, difference, excuse_for(difference))
                scene.agreed(difference)
        return Result(len(steps))

    def check(self, steps: list[Step]) -> Result:
        """Like `play`, but a fault counts only if careful runs end in it time after time."""
        result = self.play(steps)
        for _ in range(REPEATS):
            if not result.fault:
                break
            result = self.play(steps, careful=True)
        return result

    def shrink(self, fault: Difference) -> Difference:
        """Leaves out steps, then fields, for as long as a fault of the same kind remains."""
        best = fault
        size = len(best.steps) // 2
        while size:
            for end in range(len(best.steps) - 1, 0, -size):
                if end < len(best.steps):
                    fewer = best.steps[: max(end - size, 0)] + best.steps[end:]
                    best = self._same_fault(fewer, best) or best
            size //= 2
        for index in range(len(best.steps)):
            while index < len(best.steps) and (simpler := self._simplify(best, index)):
                best = simpler
        return self.check(best.steps).fault or fault

    def _simplify(self, fault: Difference, index: int) -> Difference | None:
        before, after = fault.steps[:index], fault.steps[index + 1 :]
        attempts = (self._same_fault([*before, step, *after], fault) for step in _simpler(fault.steps[index]))
        return next(filter(None, attempts), None)

    def _same_fault(self, steps: list[Step], like: Difference) -> Difference | None:
        fault = self.play(steps).fault
        return fault if fault and fault.kind == like.kind else None


def _simpler(step: Step) -> Iterator[Step]:
    """`step` without one of its optional fields, or one entry of a table."""
    needed = {"queue", "exchange", "source", "destination", "type", "consumer", "tag", "body"}
    for name, value in step.fields.items():
        others = {key: item for key, item in step.fields.items() if key != name}
        if name not in needed:
            yield Step(step.channel, step.method, **others)
        if isinstance(value, dict) and len(value) > 1:
            for entry in value:
                table = {key: item for key, item in value.items() if key != entry}
                yield Step(step.channel, step.method, **others, **{name: table})
