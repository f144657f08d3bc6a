"""Turns a seed into a sequence of steps."""

from collections.abc import Callable, Iterator
from random import Random

from .player import SHARD
from .steps import Held, Settled, Step
from .values import EXCHANGES, KEYS, QUEUES, Values
from .wire import Fields

# The chance that a sequence uses each feature.
FEATURES = {
    "confirms": 0.4,
    "copies": 0.3,
    "dead letters": 0.6,
    "graphs": 0.35,
    "hash": 0.15,
    "headers": 0.3,
    "lifetimes": 0.3,
    "limits": 0.4,
    "mistakes": 0.35,
    "priorities": 0.3,
    "quorum": 0.4,
    "replies": 0.2,
    "rivals": 0.35,
    "transactions": 0.25,
    "ttl": 0.3,
}
REPLY_TO = "amq.rabbitmq.reply-to"

Steps = Iterator[Step]


def sequence(seed: int, length: int) -> list[Step]:
    """About `length` random steps, then some that bring out what is left in the broker."""
    generator = Generator(Random(seed))
    steps = list(generator.opening())
    while len(steps) < length:
        steps += generator.operation()
    return steps + list(generator.ending())


class Generator:
    """Remembers what it has asked for, so that most steps make sense, but not what came of it."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._pick = random.choice
        self._features = {feature for feature, chance in FEATURES.items() if self._chance(chance)}
        self._queue_names = QUEUES[: random.randint(2, len(QUEUES))]
        self._values = Values(random, self._features, self._queue_names)
        self._sometimes = self._values.sometimes
        self._queues: dict[str, Fields] = {}
        self._exchanges: dict[str, Fields] = {}
        self._bindings: list[tuple[str, Fields]] = []
        self._consumers: list[tuple[int, str]] = []
        self._channel = 1
        self._serial = 0

    def opening(self) -> Steps:
        for queue in self._queue_names:
            yield self._declaration(queue)
        for exchange in EXCHANGES:
            self._exchanges[exchange] = self._values.exchange()
            yield self._step("exchange.declare", exchange=exchange, **self._exchanges[exchange])
        for _ in range(4):
            yield from self._bind()
        for channel in (1, 2, 3):
            if self._sometimes("transactions", 0.6):
                yield Step(channel, "tx.select")
            elif self._sometimes("confirms", 0.9) or self._sometimes("limits", 0.5):
                yield Step(channel, "confirm.select")
            if self._chance(0.5):
                yield Step(channel, "basic.qos", prefetch_count=self._pick([1, 1, 2, 3]))

    def operation(self) -> Steps:
        operations: list[tuple[Callable[[], Steps], int]] = [
            (self._publish, 30),
            (self._get, 10),
            (self._settle, 15),
            (self._bounce, 3 + 7 * ("dead letters" in self._features)),
            (self._consume, 5 + 5 * ("rivals" in self._features)),
            (self._cancel, 2),
            (self._qos, 2),
            (self._give_back, 3),
            (self._declare_queue, 4),
            (self._declare_exchange, 2),
            (self._bind, 5),
            (self._unbind, 2),
            (self._remove, 3),
            (self._transact, 12 * ("transactions" in self._features)),
            (self._hash, 6 * ("hash" in self._features)),
            (self._request_and_reply, 6 * ("replies" in self._features)),
            (self._blunder, 5 * ("mistakes" in self._features)),
        ]
        if self._chance(0.3):
            self._channel = self._pick([1, 1, 2, 3])
        functions, weights = zip(*operations, strict=True)
        yield from self._random.choices(functions, weights)[0]()

    def ending(self) -> Steps:
        for channel in (2, 3, 1):
            yield Step(channel, "channel.close", code=200)
        for queue in self._queue_names:
            yield Step(1, "basic.consume", queue=queue, consumer=f"last-{queue}", no_ack=True)
        for exchange in EXCHANGES:
            yield Step(2, "exchange.declare", exchange=exchange, passive=True)

    def _chance(self, chance: float) -> bool:
        return self._random.random() < chance

    def _flags(self, **chances: float) -> Fields:
        return {flag: True for flag, chance in chances.items() if self._chance(chance)}

    def _step(self, method: str, **fields: object) -> Step:
        return Step(self._channel, method, **fields)

    def _unique(self, stem: str) -> str:
        self._serial += 1
        return f"{stem}{self._serial}"

    def _queue(self) -> str:
        if self._sometimes("mistakes", 0.04):
            return self._pick(["@missing", ""])
        if self._sometimes("lifetimes", 0.08):
            return self._pick(["<queue1>", ""])
        return self._pick(self._queue_names)

    def _exchange(self) -> str:
        if self._sometimes("mistakes", 0.04):
            return self._pick(["@missing", ""])
        return self._pick(EXCHANGES)

    def _declaration(self, queue: str) -> Step:
        self._queues[queue] = self._values.queue()
        return self._step("queue.declare", queue=queue, **self._queues[queue])

    def _declare_queue(self) -> Steps:
        queue = self._pick(self._queue_names)
        if self._sometimes("lifetimes", 0.3):
            yield self._declaration("")
        elif self._chance(0.2):
            yield self._step("queue.declare", queue=self._queue(), passive=True)
        elif self._chance(0.5):
            fields = self._queues[queue] | self._flags(nowait=0.1)
            yield self._step("queue.declare", queue=queue, **fields)
        elif self._sometimes("mistakes", 0.6):
            arguments = self._queues[queue]["arguments"] | self._values.odd_queue_argument()
            fields = self._queues[queue] | {"arguments": arguments}
            yield self._step("queue.declare", queue=queue, **fields)
        else:
            yield self._step("queue.declare", queue=queue, **self._values.queue())

    def _declare_exchange(self) -> Steps:
        exchange = self._exchange()
        fields = self._exchanges.get(exchange) if self._chance(0.6) else None
        fields = (fields or self._values.exchange()) | self._flags(passive=0.2, nowait=0.1)
        yield self._step("exchange.declare", exchange=exchange, **fields)

    def _bind(self) -> Steps:
        source = self._exchange()
        fields = self._values.binding(self._exchanges.get(source, {}).get("type", ""))
        if self._sometimes("graphs", 0.4):
            kind, ends = "exchange", {"source": source, "destination": self._exchange()}
        else:
            kind, ends = "queue", {"exchange": source, "queue": self._queue()}
        self._bindings.append((kind, ends | fields))
        yield self._step(f"{kind}.bind", **ends, **fields, **self._flags(nowait=0.05))

    def _unbind(self) -> Steps:
        kind, fields = self._pick(self._bindings)
        if self._chance(0.2):
            fields = fields | self._values.binding("")
        yield self._step(f"{kind}.unbind", **fields)

    def _remove(self) -> Steps:
        queue, exchange = self._queue(), self._exchange()
        if self._chance(0.4):
            yield self._step("queue.purge", queue=queue, **self._flags(nowait=0.1))
        elif self._chance(0.6):
            flags = self._flags(if_unused=0.25, if_empty=0.25, nowait=0.1)
            yield self._step("queue.delete", queue=queue, **flags)
            if queue in QUEUES and self._chance(0.8):
                yield self._declaration(queue)
        else:
            flags = self._flags(if_unused=0.5, nowait=0.1)
            yield self._step("exchange.delete", exchange=exchange, **flags)
            if exchange in EXCHANGES and self._chance(0.8):
                yield self._step("exchange.declare", exchange=exchange, **self._exchanges[exchange])

    def _message(self, exchange: str, key: str, **properties: object) -> Step:
        body = self._unique("m") + "." * self._pick([0, 0, 3, 9])
        fields = self._flags(mandatory=0.4) | self._values.properties() | properties
        return self._step("basic.publish", exchange=exchange, routing_key=key, body=body, **fields)

    def _publish(self) -> Steps:
        direct = self._chance(0.5)
        exchange, queue = "" if direct else self._exchange(), self._queue()
        for _ in range(self._pick([1, 1, 1, 2, 4])):
            yield self._message(exchange, queue if direct else self._pick(KEYS))

    def _get(self) -> Steps:
        queue = self._queue()
        for _ in range(self._pick([1, 1, 2, 3])):
            yield self._step("basic.get", queue=queue, **self._flags(no_ack=0.2))
        if self._chance(0.5):
            yield from self._settle()

    def _settle(self) -> Steps:
        method, flags = self._pick(
            [
                ("basic.ack", self._flags(multiple=0.3)),
                ("basic.nack", self._flags(multiple=0.3, requeue=0.5)),
                ("basic.reject", self._flags(requeue=0.5)),
            ]
        )
        tag: object = Held(self._random.randrange(4))
        if "multiple" in flags and self._chance(0.2):
            tag = 0
        if self._sometimes("mistakes", 0.06):
            tag = self._pick([0, 9999, Settled()])
        yield self._step(method, tag=tag, **flags)

    def _bounce(self) -> Steps:
        """Rejects a message, and follows it to where it may have gone."""
        queue = self._pick(self._queue_names)
        yield self._message("", queue)
        for _ in range(self._random.randint(1, 4)):
            flags = self._flags(requeue=0.3)
            yield self._step("basic.get", queue=queue)
            yield self._step("basic.reject", tag=Held(-1), **flags)
            target = self._queues[queue]["arguments"].get("x-dead-letter-routing-key")
            if not flags and target in self._queue_names:
                queue = target

    def _consume(self) -> Steps:
        consumer, fields = self._unique("c"), self._values.consumer()
        if self._chance(0.1):
            consumer = ""
        elif self._chance(0.1):
            fields["nowait"] = True
        self._consumers.append((self._channel, consumer or "<consumer1>"))
        step = self._step("basic.consume", queue=self._queue(), consumer=consumer, **fields)
        yield step
        if self._sometimes("mistakes", 0.05):
            yield step

    def _cancel(self) -> Steps:
        channel, consumer = self._pick(self._consumers or [(1, "missing")])
        yield Step(channel, "basic.cancel", consumer=consumer, **self._flags(nowait=0.1))

    def _qos(self) -> Steps:
        flags = self._flags(whole_channel=0.2)
        yield self._step("basic.qos", prefetch_count=self._random.randrange(4), **flags)

    def _give_back(self) -> Steps:
        recover = self._step("basic.recover", requeue=True)
        close = self._step("channel.close", code=200)
        yield self._pick([recover, recover, close, close, self._step("connection.close", code=200)])

    def _transact(self) -> Steps:
        if self._chance(0.4):
            yield self._step("tx.select")
            for _ in range(self._random.randrange(4)):
                yield from self._pick([self._publish, self._settle])()
        yield self._step(self._pick(["tx.commit", "tx.commit", "tx.rollback"]))

    def _hash(self) -> Steps:
        if "@hash" not in self._exchanges or self._chance(0.1):
            properties = ["message_id", "correlation_id", "timestamp"]
            by = [{}, {"hash-header": "h"}, {"hash-property": self._pick(properties)}]
            if self._sometimes("mistakes", 0.3):
                by = [{"hash-property": "unheard-of"}, by[1] | by[2]]
            self._exchanges["@hash"] = {"type": "x-consistent-hash", "arguments": self._pick(by)}
            yield self._step("exchange.declare", exchange="@hash", **self._exchanges["@hash"])
        shard = self._pick("012")
        weight = self._pick(["a", "", "0", "-1"]) if self._sometimes("mistakes", 0.2) else "1" + shard
        binding = {"queue": SHARD + shard, "exchange": "@hash", "routing_key": weight}
        yield self._step("queue.declare", queue=SHARD + shard, durable=True, nowait=True)
        yield self._step("queue.bind" if self._chance(0.8) else "queue.unbind", **binding)
        for _ in range(2):
            yield self._message("@hash", self._pick(KEYS), expiration="3600000")

    def _request_and_reply(self) -> Steps:
        if self._chance(0.7):
            consumer = self._unique("r")
            self._consumers.append((self._channel, consumer))
            flags = self._flags(no_ack=0.9)
            yield self._step("basic.consume", queue=REPLY_TO, consumer=consumer, **flags)
        queue = self._queue()
        yield self._message("", queue, reply_to=REPLY_TO)
        yield self._step("basic.get", queue=queue, no_ack=True)
        self._channel = self._pick([1, 2, 3])
        address = self._pick(["<reply1>", "<reply1>", "<reply1>", "<reply2>", REPLY_TO])
        if self._chance(0.3):
            yield self._step("queue.declare", queue=address, passive=True)
        yield self._message("", address)

    def _blunder(self) -> Steps:
        step, queue = self._step, self._queue()
        yield self._pick(
            [
                step("channel.flow", active=self._chance(0.7)),
                step("basic.recover"),
                step("basic.qos", prefetch_size=1),
                step("basic.publish", routing_key=queue, immediate=True),
                step(self._pick(["confirm.select", "tx.select", "tx.commit", "tx.rollback"])),
                step("queue.declare", queue="amq.@q", **self._flags(passive=0.3)),
                step("queue.bind", queue="", exchange=self._exchange(), routing_key=""),
                step("queue.bind", queue=queue, exchange="amq.direct", routing_key="@q0"),
                step("basic.publish", exchange="amq.direct", routing_key="@q0", mandatory=True),
                step("exchange.declare", exchange="amq.@x", type="direct"),
                step("exchange.declare", exchange="amq.direct", **self._values.exchange()),
                step("exchange.delete", exchange="amq.@x"),
                step(self._pick(["basic.get", "queue.purge", "queue.delete"]), queue=REPLY_TO),
                step("queue.declare", queue=REPLY_TO),
            ]
        )
