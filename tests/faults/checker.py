"""Finds the broken promises in a history. Each check yields a line for each one."""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from .clock import PATIENCE
from .history import NEVER, Connection, Delivery, History, Place, Publish, Reader


def check(history: History, end: float, drained: bool) -> dict[str, list[str]]:
    """The violations by kind. Only once the queues are `drained` is a missing message a lost one."""
    found = {
        "lost": lost(history) if drained else [],
        "invented": invented(history),
        "reordered": reordered(history),
        "duplicated": duplicated(history),
        "offset reused": offsets_reused(history),
        "served without a majority": served_without_majority(history),
        "stalled": unanswered(history, end),
        "error": history.errors,
    }
    return {kind: lines for kind, violations in found.items() if (lines := list(violations))}


def lost(history: History) -> Iterator[str]:
    """A message that was confirmed, or that anyone has seen, reaches every reader of all its queues."""
    seen: dict[Reader, set[int]] = {reader: set() for reader in Reader}
    for delivery, publish in _genuine(history):
        seen[delivery.reader].add(publish.number)
    seen_anywhere = set[int]().union(*seen.values())
    for reader, numbers in seen.items():
        queue = reader.queue
        for publish in history.publishes:
            if publish.number in numbers or queue not in publish.queues:
                continue
            if publish.confirmed != NEVER:
                yield f"{_name(publish)} was confirmed, and is missing from {reader}"
            elif publish.number in seen_anywhere:
                yield f"{_name(publish)} was delivered, and is missing from {reader}"


def invented(history: History) -> Iterator[str]:
    for delivery in history.deliveries:
        if delivery.publish is None:
            yield f"{delivery.reader} got a body at {delivery.time:.3f} that nobody has sent"
        elif delivery.reader.queue not in delivery.publish.queues:
            yield f"{delivery.reader} got {_name(delivery.publish)}, which went to another queue"


def reordered(history: History) -> Iterator[str]:
    """Each consumer of a queue, and each partition of the stream, keeps the order of publishing."""
    consumers: dict[tuple[Connection, Reader], list[tuple[Publish, bool]]] = defaultdict(list)
    partitions: dict[int, dict[int, Publish]] = defaultdict(dict)
    offsets: dict[tuple[Connection, Reader, int], int] = {}
    for delivery, publish in _genuine(history):
        if delivery.place is None:
            # What another consumer has given back comes late. The backlog has no other consumer.
            may_be_late = delivery.redelivered and delivery.reader != Reader.BACKLOG
            consumers[delivery.connection, delivery.reader].append((publish, may_be_late))
            continue
        partition, offset = delivery.place
        partitions[partition][offset] = publish
        key = (delivery.connection, delivery.reader, partition)
        if offset <= offsets.get(key, -1):
            yield f"{delivery.reader} got {delivery.place} after offset {offsets[key]}"
        offsets[key] = offset

    for (connection, reader), sequence in consumers.items():
        yield from _overtaken(sequence, f"{reader} on node {connection.node}")
    for partition, log in partitions.items():
        yield from _overtaken(((log[offset], False) for offset in sorted(log)), f"partition {partition}")


def _overtaken(sequence: Iterable[tuple[Publish, bool]], where: str) -> Iterator[str]:
    """A message precedes the later ones of its connection, and all that are sent after its confirm."""
    newest: Publish | None = None
    newest_of: dict[Connection, Publish] = {}
    for publish, may_be_late in sequence:
        if newest is None or publish.number > newest.number:
            newest = publish
        sibling = newest_of.get(publish.connection)
        if sibling is None or publish.number >= sibling.number:
            newest_of[publish.connection] = publish
        elif not may_be_late:
            yield f"{where} has {_name(publish)} after {_name(sibling)}"
            continue
        if publish.confirmed < newest.sent and not may_be_late:
            yield f"{where} has {_name(publish)} after {_name(newest)}"


def duplicated(history: History) -> Iterator[str]:
    """A message is stored once, and at most one of its deliveries is not marked `redelivered`.

    That one need not be the first to arrive, since a paused node holds up what it forwards.
    """
    unmarked: Counter[tuple[Reader, int]] = Counter()
    backlog: Counter[tuple[Connection, int]] = Counter()
    places: dict[int, Place] = {}
    for delivery, publish in _genuine(history):
        # A replay has no memory, so it marks nothing when it starts again.
        if not delivery.redelivered and delivery.reader != Reader.REPLAY:
            unmarked[delivery.reader, publish.number] += 1
            if unmarked[delivery.reader, publish.number] == 2:
                yield f"{delivery.reader} got {_name(publish)} again at {delivery.time:.3f}, unmarked"
        if delivery.reader == Reader.BACKLOG:
            backlog[delivery.connection, publish.number] += 1
            if backlog[delivery.connection, publish.number] == 2:
                yield f"backlog holds {_name(publish)} twice"
        if delivery.place and (first := places.setdefault(publish.number, delivery.place)) != delivery.place:
            yield f"{_name(publish)} is at {first} and at {delivery.place}"


def offsets_reused(history: History) -> Iterator[str]:
    holders: dict[Place, Publish] = {}
    for delivery, publish in _genuine(history):
        if delivery.place and (first := holders.setdefault(delivery.place, publish)) is not publish:
            yield f"{delivery.place} names {_name(first)} and {_name(publish)}"


def served_without_majority(history: History) -> Iterator[str]:
    """What a side is sent during its outage, it neither confirms nor delivers before the end of that."""
    deliveries: dict[int, list[Delivery]] = defaultdict(list)
    for delivery, publish in _genuine(history):
        deliveries[publish.number].append(delivery)
    times = [publish.sent for publish in history.publishes]
    for outage in history.outages:
        for publish in history.publishes[bisect(times, outage.start) : bisect(times, outage.end)]:
            if publish.connection.node not in outage.nodes:
                continue
            if publish.confirmed < outage.end:
                yield f"{_name(publish)} was confirmed at {publish.confirmed:.3f}, in {outage}"
            for delivery in deliveries[publish.number]:
                if delivery.connection.node in outage.nodes and delivery.time < outage.end:
                    yield f"{_name(publish)} was delivered at {delivery.time:.3f}, in {outage}"


def unanswered(history: History, end: float) -> Iterator[str]:
    """A publish gets an answer, or its connection is closed."""
    for publish in history.publishes:
        waited = min(publish.confirmed, publish.nacked, publish.connection.closed, end) - publish.sent
        if waited > PATIENCE:
            yield f"{_name(publish)} had no answer for {waited:.0f} s on an open connection"


def _genuine(history: History) -> Iterator[tuple[Delivery, Publish]]:
    return ((delivery, delivery.publish) for delivery in history.deliveries if delivery.publish)


def _name(publish: Publish) -> str:
    return f"message {publish.number} (sent to node {publish.connection.node} at {publish.sent:.3f})"
