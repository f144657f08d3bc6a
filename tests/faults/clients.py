"""A publisher and a consumer, which stay with one node and note in the history all that happens."""

import asyncio
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from hashlib import shake_128
from typing import Any

import pika
from pika.adapters.asyncio_connection import AsyncioConnection
from pika.channel import Channel
from pika.exceptions import ChannelClosedByBroker, ConnectionClosedByBroker
from pika.frame import Method
from pika.spec import CONNECTION_FORCED, Basic

from .clock import now
from .cluster import AMQP_PORT, PASSWORD, USER
from .history import LIVE_READERS, QUEUES, Connection, Delivery, History, Place, Publish, Reader
from .network import address

FANOUT = "all"
# A publish to all queues is atomic, so a delivery from one of them shows what the others must hold.
ROUTES = [("classic",), ("quorum",), ("stream",), QUEUES]
PERSISTENT = pika.BasicProperties(delivery_mode=pika.DeliveryMode.Persistent)

RECONNECT_SECONDS = 0.02
PUBLISH_SECONDS = 0.005
MAX_ACK_SECONDS = 0.1
MAX_UNCONFIRMED = 200


def body_of(number: int) -> bytes:
    """The number and bytes that follow from it. A few bodies take more than one frame."""
    name = b"%d " % number
    return name + shake_128(name).digest(150_000 if number % 1999 == 0 else number % 257)


class Client(ABC):
    def __init__(self, history: History, node: int) -> None:
        self.history = history
        self.node = node
        self.connection: Connection | None = None

    async def run(self) -> None:
        """Connects, and does so again whenever the connection ends."""
        # Without heartbeats it is up to the node to close a client that it cannot serve.
        login = pika.PlainCredentials(USER, PASSWORD)
        parameters = pika.ConnectionParameters(address(self.node), AMQP_PORT, "/", login, heartbeat=0)
        ended: asyncio.Queue[BaseException] = asyncio.Queue()

        def on_end(_amqp: object, reason: BaseException) -> None:
            ended.put_nowait(reason)

        while True:
            AsyncioConnection(parameters, self._on_open, on_end, on_end)
            reason = await ended.get()
            if self.connection:
                self.connection.closed = now()
                self.connection = None
            if isinstance(reason, ConnectionClosedByBroker) and reason.reply_code != CONNECTION_FORCED:
                self.complain(repr(reason))
            await asyncio.sleep(RECONNECT_SECONDS)

    def complain(self, what: str) -> None:
        self.history.errors.append(f"a client of node {self.node} got {what} at {now():.3f}")

    @abstractmethod
    def work(self, connection: Connection) -> Iterable[Callable[[Channel], None]]:
        """What to do on a new connection, each on a channel of its own."""

    def _on_open(self, amqp: pika.connection.Connection) -> None:
        self.connection = Connection(self.node, now())
        self.history.connections.append(self.connection)
        for start in self.work(self.connection):
            amqp.channel(on_open_callback=start).add_on_close_callback(self._on_channel_close)

    def _on_channel_close(self, _channel: Channel, reason: BaseException) -> None:
        if isinstance(reason, ChannelClosedByBroker):
            self.complain(repr(reason))


class Publisher(Client):
    def __init__(self, history: History, node: int) -> None:
        super().__init__(history, node)
        self.is_stopped = False
        # When the newest confirmed message was sent.
        self.progress = 0.0
        self.unconfirmed: dict[int, Publish] = {}

    def work(self, connection: Connection) -> Iterable[Callable[[Channel], None]]:
        self.unconfirmed = {}

        def start(channel: Channel) -> None:
            channel.confirm_delivery(self._on_answer, lambda _ok: self._publish(connection, channel, 1))

        return [start]

    def _publish(self, connection: Connection, channel: Channel, tag: int) -> None:
        if self.is_stopped or not channel.is_open:
            return
        if len(self.unconfirmed) < MAX_UNCONFIRMED:
            publish = Publish(len(self.history.publishes), connection, random.choice(ROUTES), now())
            self.history.publishes.append(publish)
            self.unconfirmed[tag] = publish
            tag += 1
            exchange = FANOUT if publish.queues == QUEUES else ""
            channel.basic_publish(exchange, publish.queues[0], body_of(publish.number), PERSISTENT)
        asyncio.get_running_loop().call_later(PUBLISH_SECONDS, self._publish, connection, channel, tag)

    def _on_answer(self, frame: Method[Any]) -> None:
        answer, last = frame.method, frame.method.delivery_tag
        if last not in self.unconfirmed:
            self.complain(f"{answer}, which answers no waiting publish,")
            return
        for tag in [tag for tag in self.unconfirmed if tag <= last] if answer.multiple else [last]:
            publish = self.unconfirmed.pop(tag)
            if isinstance(answer, Basic.Ack):
                publish.confirmed = now()
                self.progress = max(self.progress, publish.sent)
            else:
                publish.nacked = now()


class Consumer(Client):
    def __init__(self, history: History, node: int, readers: Iterable[Reader]) -> None:
        super().__init__(history, node)
        self.readers = readers
        # When the newest delivered message was sent, by reader and partition.
        self.progress: dict[tuple[Reader, int], float] = {}

    def work(self, connection: Connection) -> Iterable[Callable[[Channel], None]]:
        return [partial(self._consume, connection, reader) for reader in self.readers]

    def _consume(self, connection: Connection, reader: Reader, channel: Channel) -> None:
        arguments = {"x-stream-offset": "first"} if reader.queue == "stream" else {}
        if reader == Reader.GROUP:
            arguments["x-consumer-group"] = "group"
        channel.add_on_cancel_callback(lambda _frame: self.complain(f"a cancel of {reader}"))
        channel.basic_qos(prefetch_count=100 if reader in LIVE_READERS else 1000)
        on_delivery = partial(self._on_delivery, connection, reader)
        channel.basic_consume(reader.queue, on_delivery, arguments=arguments)

    def _on_delivery(
        self,
        connection: Connection,
        reader: Reader,
        channel: Channel,
        method: Basic.Deliver,
        properties: pika.BasicProperties,
        body: bytes,
    ) -> None:
        place = None
        if reader.queue == "stream":
            headers: Any = properties.headers
            place = Place(int(headers["x-stream-partition"]), int(headers["x-stream-offset"]))
        publish = self._publish_of(body)
        self.history.deliveries.append(
            Delivery(publish, connection, reader, now(), bool(method.redelivered), place)
        )
        if publish:
            key = (reader, place.partition if place else 0)
            self.progress[key] = max(self.progress.get(key, 0), publish.sent)

        def ack() -> None:
            if channel.is_open:
                channel.basic_ack(method.delivery_tag or 0)

        # Late and out of order, so that each fault finds unacked messages between acked ones.
        asyncio.get_running_loop().call_later(random.uniform(0, MAX_ACK_SECONDS), ack)

    def _publish_of(self, body: bytes) -> Publish | None:
        name = body[:20].partition(b" ")[0]
        if name.isdigit() and (number := int(name)) < len(self.history.publishes) and body == body_of(number):
            return self.history.publishes[number]
        return None
