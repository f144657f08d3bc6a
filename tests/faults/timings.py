"""How long confirms take to resume after a change of leader. This is reported, and never judged."""

import math
from collections import defaultdict
from collections.abc import Iterator

from .clock import now
from .history import NEVER, Connection, History


class Timings:
    def __init__(self) -> None:
        self._moments: dict[str, list[float]] = defaultdict(list)

    def note(self, event: str) -> None:
        """Call this just before the event."""
        self._moments[event].append(now())

    def report(self, history: History) -> Iterator[str]:
        yield f"{'ms to the next confirm after':30} {'count':>5} {'min':>6} {'p50':>6} {'p90':>6} {'max':>6}"
        for event, moments in sorted(self._moments.items()):
            if delays := sorted(delays_after(moments, history)):
                ranks = (max(math.ceil(share * len(delays)), 1) for share in (0, 0.5, 0.9, 1))
                yield f"{event:30} {len(delays):5} " + " ".join(f"{delays[r - 1] * 1000:6.0f}" for r in ranks)


def delays_after(moments: list[float], history: History) -> Iterator[float]:
    """Only newer connections count, since the old leader's last confirms arrive after the moment too."""
    firsts: dict[Connection, float] = {}
    for publish in history.publishes:
        firsts[publish.connection] = min(firsts.get(publish.connection, NEVER), publish.confirmed)
    for moment in moments:
        confirms = (first for connection, first in firsts.items() if connection.opened > moment)
        if (first := min(confirms, default=NEVER)) != NEVER:
            yield first - moment
