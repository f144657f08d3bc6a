"""Takes steps on one broker, and waits until each has had all its effects."""

import copy
from collections.abc import Callable
from types import TracebackType
from typing import Self

from .channel import Channel, Delivery
from .names import Names
from .steps import Outcome, Step
from .wire import METHODS, Connection, Fields, Frame

CONNECTION_OF = {1: 0, 2: 0, 3: 1, 8: 0, 9: 1}
# Each connection has a channel for the player's own questions: only it sees its exclusive queues.
OBSERVER_OF = {0: 8, 1: 9}
# An idle quorum queue. All of RabbitMQ's share a log, so a purge of this one waits for the others.
BARRIER_QUEUE = "@barrier"
# Brokers hash differently, so only the sum of the queues behind a consistent hash is compared.
SHARD = "@shard"


class Player:
    """Opens channels and connections again as errors close them, and removes what it declared."""

    def __init__(self, url: str, prefix: str) -> None:
        self._url = url
        self._connections = {0: Connection(url)}
        self._names = Names(prefix, self._connections[0].user)
        self._channels: dict[int, Channel] = {}
        # Each queue that may exist, and the channel from which to look at it.
        self._queues: dict[str, int] = {}
        self._exchanges: set[str] = set()
        self._has_barrier = False
        self._steps_taken = 0
        self._step = Step(1, "")
        self._outcome = Outcome()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        # Fresh connections, because a failure may have left these in the middle of a call.
        for number in list(self._connections):
            self._forget_connection(number)
        for queue in [*self._queues, *[BARRIER_QUEUE] * self._has_barrier]:
            self._call(OBSERVER_OF[0], "queue.delete", {"queue": queue})
        for exchange in self._exchanges:
            self._call(OBSERVER_OF[0], "exchange.delete", {"exchange": exchange})
        self._call(OBSERVER_OF[0], "connection.close", {"code": 200})

    def take(self, step: Step) -> Outcome:
        self._steps_taken += 1
        self._step, self._outcome = step, Outcome()
        channel = self._open(step.channel)
        fields = dict(step.fields)
        if "tag" in fields:
            fields["tag"] = channel.resolve(fields["tag"], fields.get("multiple", False))
            if fields["tag"] is None:
                return self.settle()
        channel.sent(step.method, fields)
        if step.method + "-ok" in METHODS and not fields.get("nowait"):
            reply = self._call(step.channel, step.method, fields)
            if "code" not in reply.fields:
                self._outcome.replies.append((reply.method, reply.fields))
                fields |= reply.fields
        else:
            self._send(step.channel, step.method, fields)
            self._round_trip(step.channel)
        if not self._outcome.error:
            self._note_success(step, fields, channel)
        self._receive_until(
            step.channel, lambda: step.channel not in self._channels or not channel.unconfirmed
        )
        return self.settle()

    def settle(self) -> Outcome:
        """The last step's outcome, once a look at every queue and channel finds nothing new."""
        self._look()
        while True:
            before = copy.deepcopy(self._outcome)
            if self._has_barrier:
                self._call(OBSERVER_OF[0], "queue.purge", {"queue": BARRIER_QUEUE})
            self._look()
            if self._outcome == before:
                return before

    def _look(self) -> None:
        queues = self._outcome.queues
        queues.clear()
        for queue, observer in list(self._queues.items()):
            reply = self._call(observer, "queue.declare", {"queue": queue, "passive": True}).fields
            if "messages" in reply:
                name = SHARD if queue.startswith(SHARD) else queue
                ready = queues.get(name, (0, 0))[0] + reply["messages"]
                queues[name] = (ready, reply["consumers"])
            elif reply["code"] == 404:
                del self._queues[queue]
        for number in list(self._channels):
            if number in self._channels and number not in OBSERVER_OF.values():
                self._round_trip(number)

    def _note_success(self, step: Step, fields: Fields, channel: Channel) -> None:
        match step.method:
            case "exchange.declare" if fields["exchange"].startswith("@"):
                self._exchanges.add(fields["exchange"])
            case "queue.declare" if not fields.get("passive") and "reply" not in fields["queue"]:
                self._queues[fields["queue"]] = OBSERVER_OF[CONNECTION_OF[step.channel]]
                quorum = {"x-queue-type": "quorum"}
                if quorum.items() <= fields.get("arguments", {}).items() and not self._has_barrier:
                    self._has_barrier = True
                    barrier = {"queue": BARRIER_QUEUE, "durable": True, "arguments": quorum}
                    self._call(OBSERVER_OF[0], "queue.declare", barrier)
            case "basic.consume" if fields.get("no_ack"):
                channel.no_ack_consumers.add(fields["consumer"])
                channel.held = [d for d in channel.held if d.consumer != fields["consumer"]]

    def _open(self, number: int) -> Channel:
        if CONNECTION_OF[number] not in self._connections:
            self._connections[CONNECTION_OF[number]] = Connection(self._url)
        if number not in self._channels:
            self._channels[number] = Channel()
            self._call(number, "channel.open", {})
        return self._channels.get(number, Channel())

    def _send(self, number: int, method: str, fields: Fields) -> None:
        self._connections[CONNECTION_OF[number]].send(
            0 if method.startswith("connection.") else number,
            method,
            self._names.for_broker(fields),
        )

    def _round_trip(self, number: int) -> None:
        self._call(number, "exchange.declare", {"exchange": "amq.direct", "passive": True})

    def _call(self, number: int, method: str, fields: Fields) -> Frame:
        """Sends a method, and returns its answer or the close that came instead."""
        self._open(number)
        self._send(number, method, fields)
        while True:
            frame = self._receive(number)
            answers = (method + "-ok", method + "-empty", "channel.close", "connection.close")
            if frame.channel in (0, number) and frame.method in answers:
                return frame
            self._note_unasked(frame)

    def _receive_until(self, number: int, done: Callable[[], bool]) -> None:
        while not done():
            self._note_unasked(self._receive(number))

    def _note_unasked(self, frame: Frame) -> None:
        number, method, fields = frame
        match method:
            case "basic.deliver":
                self._outcome.deliveries.setdefault(fields.pop("consumer"), []).append(fields)
            case "basic.cancel":
                self._outcome.cancelled.add(fields["consumer"])
            case "basic.return":
                self._outcome.receipts.append((method, fields))
            case "basic.ack" | "basic.nack":
                for tag in self._channels[number].confirm(fields["tag"], fields["multiple"]):
                    self._outcome.receipts.append((method, {"tag": tag}))
            case _ if "code" not in fields:
                self._outcome.replies.append((method, fields))

    def _receive(self, on: int) -> Frame:
        """The next method on the connection of channel `on`. Closes and tags are seen to here."""
        connection = CONNECTION_OF[on]
        number, method, fields = self._connections[connection].receive()
        # RabbitMQ can deliver on a channel that it has closed. Clients discard that.
        while number and number not in self._channels:
            number, method, fields = self._connections[connection].receive()
        fields = self._names.from_broker(fields)
        if method in ("channel.close", "connection.close"):
            self._send(number or on, method + "-ok", {})
            if number not in OBSERVER_OF.values():
                self._outcome.replies.append((method, self._without_resolved_tag(fields)))
        if method.startswith("connection.close"):
            self._forget_connection(connection)
        elif method.startswith("channel.close"):
            del self._channels[number]
        elif method in ("basic.deliver", "basic.get-ok"):
            self._note_delivery(number, fields.get("consumer", ""), fields.pop("tag"))
        return Frame(number, method, fields)

    def _note_delivery(self, number: int, consumer: str, tag: int) -> None:
        self._outcome.tags.setdefault(number, []).append(tag)
        channel = self._channels[number]
        no_ack = consumer in channel.no_ack_consumers if consumer else self._step.fields.get("no_ack")
        if not no_ack:
            channel.held.append(Delivery(self._steps_taken, consumer, tag))

    def _without_resolved_tag(self, close: Fields) -> Fields:
        if isinstance(self._step.fields.get("tag", 0), int):
            return close
        return close | {"text": close["text"].rstrip("0123456789")}

    def _forget_connection(self, connection: int) -> None:
        self._connections.pop(connection).close()
        self._channels = {n: c for n, c in self._channels.items() if CONNECTION_OF[n] != connection}
