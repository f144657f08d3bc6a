"""Random argument tables and message properties, right and wrong."""

from collections.abc import Collection
from random import Random
from typing import Any

from .wire import Fields, Typed

QUEUES = ["@q0", "@q1", "@q2", "@q3"]
EXCHANGES = ["@x0", "@x1", "@x2"]
KEYS = ["a", "a", "b", "a.b", "a.b.c", "a..c", "", "@q0", "@q1"]
PATTERNS = ["#", "*", "a.*", "a.#", "#.c", "*.*.c", "#.b.#", "a.#.#", "a*"]
HOUR_MS = 3_600_000

# Values for arguments, most of them wrong. None is a time that could run out during a sequence.
ODD_VALUES = [-1, Typed("l", -2), "text", "", True, None, Typed("d", 1.5), ["a"], {"a": 1}]
ODD_QUEUE_ARGUMENTS: dict[str, list[Any]] = {
    "x-message-ttl": [Typed("l", 315_360_000_001), "1000"],
    "x-expires": [0, Typed("l", 315_360_000_001)],
    "x-max-length": ["1"],
    "x-max-length-bytes": ["1"],
    "x-max-priority": [0, 255, 256, "5"],
    "x-overflow": [1, "reject-publish-dlx"],
    "x-dead-letter-exchange": [1],
    "x-dead-letter-routing-key": [1, "a"],
    "x-dead-letter-strategy": [1, "at-most-once", "at-least-once"],
    "x-single-active-consumer": [1, False],
    "x-delivery-limit": [2],
    "x-consumer-timeout": [HOUR_MS],
    "x-queue-type": [1, "classic"],
    "x-queue-mode": [1, "lazy", "default"],
    "x-queue-version": [2, 3],
    "x-queue-leader-locator": [1, "balanced", "client-local"],
    "x-quorum-initial-group-size": [0, 1, 3],
    "x-max-age": ["1D"],
    "x-unheard-of": [1],
}


class Values:
    """Draws values that use only `features`, so that the few in a sequence meet often."""

    def __init__(self, random: Random, features: Collection[str], queues: list[str]) -> None:
        self._random = random
        self._features = features
        self._queues = queues

    def sometimes(self, feature: str, chance: float) -> bool:
        return feature in self._features and self._random.random() < chance

    def integer(self, *choices: int) -> int | Typed:
        """One of `choices`, in any integer type that holds it."""
        value = self._random.choice(choices)
        tag = self._random.choice("bsIl" if value < 0 else "bBsuIil" if value < 128 else "Iil")
        return value if tag == "I" else Typed(tag, value)

    def queue(self) -> Fields:
        """The flags and arguments of a queue."""
        pick = self._random.choice
        quorum = self.sometimes("quorum", 0.6)
        fields: Fields = {"durable": quorum or self._random.random() < 0.7}
        arguments: Fields = {"x-queue-type": "quorum"} if quorum else {}
        for flag in ("exclusive", "auto_delete"):
            if self.sometimes("lifetimes", 0.03 if quorum else 0.3):
                fields[flag] = True
        if self.sometimes("lifetimes", 0.1):
            arguments["x-expires"] = self.integer(HOUR_MS, 2 * HOUR_MS)
        if self.sometimes("limits", 0.6):
            arguments |= pick(
                [
                    {"x-max-length": self.integer(0, 1, 2, 2, 3)},
                    {"x-max-length-bytes": self.integer(0, 5, 12, 20)},
                ]
            )
            if self._random.random() < 0.6:
                modes = ["drop-head", "reject-publish", "reject-publish-dlx"]
                arguments["x-overflow"] = pick(modes[:2] if quorum else modes)
        if self.sometimes("priorities", 0.6) and not quorum:
            arguments["x-max-priority"] = self.integer(1, 3, 9)
        if self.sometimes("ttl", 0.3):
            arguments["x-message-ttl"] = self.integer(0, 0, HOUR_MS)
        if self.sometimes("dead letters", 0.75):
            arguments |= self._dead_lettering(quorum)
        if quorum and self._random.random() < 0.5:
            arguments["x-delivery-limit"] = self.integer(0, 1, 1, 2, -1)
        if self.sometimes("rivals", 0.3):
            arguments["x-single-active-consumer"] = True
        if self.sometimes("mistakes", 0.15):
            arguments |= self.odd_queue_argument()
        if self.sometimes("mistakes", 0.03):
            fields["durable"] = False
        return fields | {"arguments": arguments}

    def _dead_lettering(self, quorum: bool) -> Fields:
        pick = self._random.choice
        exchange = pick(["", "", "", "", *EXCHANGES])
        arguments = {"x-dead-letter-exchange": exchange}
        if self._random.random() < (0.5 if exchange else 0.9):
            arguments["x-dead-letter-routing-key"] = pick(KEYS if exchange else self._queues)
        if quorum and self._random.random() < 0.15:
            arguments["x-dead-letter-strategy"] = "at-least-once"
            arguments["x-overflow"] = "reject-publish"
        return arguments

    def odd_queue_argument(self) -> Fields:
        name = self._random.choice(list(ODD_QUEUE_ARGUMENTS))
        return {name: self._odd(*ODD_QUEUE_ARGUMENTS[name])}

    def _odd(self, *likely: Any) -> Any:
        return self._random.choice(self._random.choice([likely, ODD_VALUES]))

    def exchange(self) -> Fields:
        """The kind, flags and arguments of an exchange."""
        pick = self._random.choice
        kinds = ["direct", "fanout", "topic", *["headers"] * 3 * ("headers" in self._features)]
        fields: Fields = {"type": pick(kinds), "durable": pick([True, False])}
        if self.sometimes("lifetimes", 0.4):
            fields["auto_delete"] = True
        if self.sometimes("graphs", 0.15):
            fields["internal"] = True
        if self.sometimes("graphs", 0.4):
            fields["arguments"] = {"alternate-exchange": pick([*EXCHANGES, "", "@missing"])}
        if self.sometimes("mistakes", 0.05):
            fields["arguments"] = {pick(["alternate-exchange", "x-unheard-of"]): self._odd(1)}
        if self.sometimes("mistakes", 0.02):
            fields["type"] = pick(["", "Direct", "unheard-of"])
        return fields

    def binding(self, kind: str) -> Fields:
        """The key and arguments of a binding from an exchange of that kind."""
        pick = self._random.choice
        fields: Fields = {"routing_key": pick(KEYS + PATTERNS * 2 * (kind == "topic"))}
        if kind == "headers" or self.sometimes("headers", 0.1):
            fields["arguments"] = self._headers()
            if self._random.random() < 0.8:
                fields["arguments"]["x-match"] = pick(["all", "any", "all-with-x", "any-with-x"])
            if self.sometimes("mistakes", 0.1):
                fields["arguments"]["x-match"] = self._odd("ALL")
        return fields

    def _headers(self) -> Fields:
        names = self._random.sample(["h", "i", "x-j"], self._random.randrange(3))
        values = ["v", "v", "1", self.integer(1), self.integer(1), Typed("d", 1.0), True, None]
        return {name: self._random.choice(values) for name in names}

    def consumer(self) -> Fields:
        """The flags and arguments of a consumer."""
        fields: Fields = {}
        if self._random.random() < 0.2:
            fields["no_ack"] = True
        if self.sometimes("rivals", 0.15):
            fields["exclusive"] = True
        if self.sometimes("rivals", 0.5):
            fields["arguments"] = {"x-priority": self.integer(-1, 0, 1, 5)}
        if self.sometimes("mistakes", 0.08):
            name = self._random.choice(["x-priority", "x-cancel-on-ha-failover", "x-unheard-of"])
            fields["arguments"] = {name: self._odd(1)}
        return fields

    def properties(self) -> Fields:
        pick = self._random.choice
        fields: Fields = {}
        headers = self._headers() if self.sometimes("headers", 0.8) else {}
        for name in ("CC", "BCC"):
            if self.sometimes("copies", 0.35):
                headers[name] = self._random.sample(KEYS + self._queues, self._random.randrange(3))
                if self.sometimes("mistakes", 0.1):
                    headers[name] = self._odd("a", [1, "a"])
        if headers or self._random.random() < 0.1:
            fields["headers"] = headers
        if self._random.random() < 0.4:
            fields["delivery_mode"] = pick([1, 2, 2])
        if self.sometimes("priorities", 0.7):
            fields["priority"] = pick([0, 1, 2, 4, 5, 9, 255])
        if self.sometimes("ttl", 0.25):
            fields["expiration"] = pick(["0", str(HOUR_MS), str(HOUR_MS), str(2 * HOUR_MS)])
        if self._random.random() < 0.1:
            fields |= {"content_type": "text/plain", "message_id": pick(KEYS), "timestamp": 7}
        if self._random.random() < 0.03:
            fields["user_id"] = "<user>"
        if self.sometimes("mistakes", 0.03):
            fields["expiration"] = pick(["", "-1", "soon", "1.5", "9 ", "315360000001"])
        if self.sometimes("mistakes", 0.02):
            fields["user_id"] = pick(["", "somebody"])
        return fields
