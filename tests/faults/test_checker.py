"""The checker catches each kind of violation, and lets pass what a failover may do."""

import asyncio

import pytest

from .checker import check
from .clock import PATIENCE, StallError, wait_until
from .history import NEVER, QUEUES, Connection, Delivery, History, Outage, Place, Publish, Reader
from .timings import delays_after


class Story:
    """Writes a history in which each step takes a millisecond."""

    def __init__(self) -> None:
        self.history = History()
        self.time = 0.0
        self.connection = self.connect(1)

    def tick(self) -> float:
        self.time += 0.001
        return self.time

    def connect(self, node: int) -> Connection:
        return Connection(node, self.tick())

    def send(self, *queues: str, on: Connection | None = None) -> Publish:
        publish = Publish(len(self.history.publishes), on or self.connection, queues, self.tick())
        self.history.publishes.append(publish)
        return publish

    def confirm(self, *queues: str, on: Connection | None = None) -> Publish:
        publish = self.send(*queues, on=on)
        publish.confirmed = self.tick()
        return publish

    def deliver(
        self,
        reader: Reader,
        *publishes: Publish | None,
        marked: bool = False,
        on: Connection | None = None,
        at: Place | None = None,
    ) -> None:
        for publish in publishes:
            delivery = Delivery(publish, on or self.connection, reader, self.tick(), marked, at)
            self.history.deliveries.append(delivery)

    def stream(self, publish: Publish, partition: int, offset: int) -> None:
        for reader in (Reader.GROUP, Reader.REPLAY):
            self.deliver(reader, publish, at=Place(partition, offset))

    def violations(self, drained: bool = True) -> list[str]:
        return list(check(self.history, self.tick(), drained))


@pytest.fixture
def story() -> Story:
    return Story()


def test_message_that_reaches_every_reader_passes(story: Story) -> None:
    message = story.confirm(*QUEUES)
    for reader in (Reader.CLASSIC, Reader.QUORUM, Reader.BACKLOG):
        story.deliver(reader, message)
    story.stream(message, 0, 0)
    assert story.violations() == []


def test_unconfirmed_message_may_arrive_or_not(story: Story) -> None:
    story.send("classic")
    story.deliver(Reader.CLASSIC, story.send("classic"))
    assert story.violations() == []


@pytest.mark.parametrize("queue", QUEUES)
def test_confirmed_message_that_never_arrives_is_lost(story: Story, queue: str) -> None:
    story.confirm(queue)
    assert story.violations() == ["lost"]
    assert story.violations(drained=False) == []


def test_delivered_message_that_is_rolled_back_is_lost(story: Story) -> None:
    story.deliver(Reader.CLASSIC, story.send("classic", "backlog"))
    assert story.violations() == ["lost"]


def test_message_that_the_group_skips_is_lost(story: Story) -> None:
    story.deliver(Reader.REPLAY, story.send("stream"), at=Place(0, 0))
    assert story.violations() == ["lost"]


def test_unknown_body_is_invented(story: Story) -> None:
    story.deliver(Reader.CLASSIC, None)
    assert story.violations() == ["invented"]


def test_message_in_another_queue_is_invented(story: Story) -> None:
    message = story.confirm("classic")
    story.deliver(Reader.CLASSIC, message)
    story.deliver(Reader.QUORUM, message)
    assert story.violations() == ["invented"]


def test_swap_within_a_connection_is_reordered(story: Story) -> None:
    first, second = story.send("quorum"), story.send("quorum")
    story.deliver(Reader.QUORUM, second, first)
    assert story.violations() == ["reordered"]


def test_overtaking_a_confirmed_message_of_another_connection_is_reordered(story: Story) -> None:
    first, second = story.confirm("quorum"), story.send("quorum", on=story.connect(2))
    story.deliver(Reader.QUORUM, second, first)
    assert story.violations() == ["reordered"]


def test_concurrent_messages_have_no_order(story: Story) -> None:
    first, second = story.send("quorum"), story.send("quorum", on=story.connect(2))
    first.confirmed = story.tick()
    story.deliver(Reader.QUORUM, second, first)
    assert story.violations() == []


def test_two_consumers_have_no_order(story: Story) -> None:
    first, second = story.confirm("quorum"), story.confirm("quorum")
    story.deliver(Reader.QUORUM, second)
    story.deliver(Reader.QUORUM, first, on=story.connect(2))
    assert story.violations() == []


@pytest.mark.parametrize(("reader", "expected"), [(Reader.CLASSIC, []), (Reader.BACKLOG, ["reordered"])])
def test_redelivery_may_be_late_only_beside_other_consumers(
    story: Story, reader: Reader, expected: list[str]
) -> None:
    first, second = story.confirm(reader.queue), story.confirm(reader.queue)
    story.deliver(reader, second, first, marked=True)
    assert story.violations() == expected


@pytest.mark.parametrize(("partition", "expected"), [(0, ["reordered"]), (1, [])])
def test_offsets_follow_the_order_of_publishing_within_a_partition(
    story: Story, partition: int, expected: list[str]
) -> None:
    first, second = story.confirm("stream"), story.confirm("stream")
    story.stream(second, 0, 0)
    story.stream(first, partition, 1)
    assert story.violations() == expected


def test_reader_that_goes_back_in_a_partition_is_reordered(story: Story) -> None:
    first, second = story.confirm("stream"), story.confirm("stream")
    story.stream(second, 0, 1)
    story.stream(first, 0, 0)
    assert story.violations() == ["reordered"]


@pytest.mark.parametrize(
    ("marks", "expected"),
    [([False, True, True], []), ([True, False], []), ([False, True, False], ["duplicated"])],
)
def test_only_one_delivery_may_be_unmarked(story: Story, marks: list[bool], expected: list[str]) -> None:
    message = story.confirm("classic")
    for marked in marks:
        story.deliver(Reader.CLASSIC, message, marked=marked, on=story.connect(2))
    assert story.violations() == expected


def test_second_copy_in_the_backlog_is_duplicated_though_marked(story: Story) -> None:
    message = story.confirm("backlog")
    story.deliver(Reader.BACKLOG, message, message, marked=True)
    assert story.violations() == ["duplicated"]


def test_message_at_two_offsets_is_duplicated(story: Story) -> None:
    message = story.confirm("stream")
    story.stream(message, 0, 0)
    story.deliver(Reader.REPLAY, message, at=Place(0, 1))
    assert story.violations() == ["duplicated"]


def test_offset_that_names_two_messages_is_caught(story: Story) -> None:
    story.deliver(Reader.GROUP, story.send("stream"), at=Place(0, 0))
    story.deliver(Reader.GROUP, story.send("stream"), at=Place(0, 0), on=story.connect(2))
    assert story.violations(drained=False) == ["offset reused"]


@pytest.mark.parametrize(("side", "expected"), [([1], ["served without a majority"]), ([2], [])])
def test_only_the_majority_may_confirm(story: Story, side: list[int], expected: list[str]) -> None:
    start = story.tick()
    story.confirm("classic")
    story.history.outages.append(Outage(side, start, story.tick()))
    assert story.violations(drained=False) == expected


def test_delivery_of_a_new_message_without_a_majority_is_caught(story: Story) -> None:
    start = story.tick()
    story.deliver(Reader.CLASSIC, story.send("classic"))
    story.history.outages.append(Outage([1], start, story.tick()))
    assert story.violations() == ["served without a majority"]


def test_confirm_may_cross_either_end_of_an_outage(story: Story) -> None:
    early, start = story.send("classic"), story.tick()
    early.confirmed = story.tick()
    late = story.send("classic")
    story.history.outages.append(Outage([1], start, story.tick()))
    late.confirmed = story.tick()
    assert story.violations(drained=False) == []


@pytest.mark.parametrize(("closed", "expected"), [(NEVER, ["stalled"]), (1.0, [])])
def test_publish_needs_an_answer_or_a_close(story: Story, closed: float, expected: list[str]) -> None:
    story.send("classic")
    story.connection.closed = closed
    story.time += PATIENCE
    assert story.violations() == expected


def test_wait_in_vain_is_a_stall() -> None:
    with pytest.raises(StallError, match="for a confirm"):
        asyncio.run(wait_until(lambda: False, "a confirm", patience=0.01))


def test_failover_ends_with_the_first_confirm_on_a_new_connection(story: Story) -> None:
    death = story.tick()
    story.confirm("classic")
    resumed = story.confirm("classic", on=story.connect(2))
    story.confirm("classic", on=story.connect(3))
    assert list(delays_after([death, story.tick()], story.history)) == [resumed.confirmed - death]
