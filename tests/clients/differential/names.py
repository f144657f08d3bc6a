"""Translates between the names in a sequence and those on one broker."""

import re
from collections.abc import Callable
from typing import Any

from .wire import Fields, Typed

MADE_UP = {
    "queue": re.compile(r"amq\.gen-[\w-]+"),
    "consumer": re.compile(r"amq\.ctag-[\w-]+"),
    "reply": re.compile(r"amq\.rabbitmq\.reply-to\.[^\s'@]{8,}"),
}
PLACEHOLDER = re.compile(r"<([a-z]+\d*)>")


class Names:
    def __init__(self, prefix: str, user: str) -> None:
        self._prefix = prefix
        self._real = {"<user>": user}
        self._placeholders: dict[str, str] = {}

    def for_broker(self, fields: Fields) -> Fields:
        return {name: _rewrite(value, self._expand) for name, value in fields.items()}

    def from_broker(self, fields: Fields) -> Fields:
        """Also blanks the time of each death, which no two brokers share."""
        fields = {name: _rewrite(value, self._abbreviate) for name, value in fields.items()}
        for death in fields.get("headers", {}).get("x-death", []):
            if isinstance(time := death.get("time"), Typed):
                death["time"] = Typed(time.tag, 0)
        return fields

    def _expand(self, text: str) -> str:
        text = PLACEHOLDER.sub(lambda match: self._real.get(match[0], "@" + match[1]), text)
        return text.replace("@", self._prefix)

    def _abbreviate(self, text: str) -> str:
        text = text.replace(self._prefix, "@")
        for kind, pattern in MADE_UP.items():
            for name in pattern.findall(text):
                if name not in self._placeholders:
                    earlier = sum(known.startswith(f"<{kind}") for known in self._real)
                    self._placeholders[name] = f"<{kind}{earlier + 1}>"
                    self._real[self._placeholders[name]] = name
                text = text.replace(name, self._placeholders[name])
        return text


def _rewrite(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_rewrite(item, change) for item in value]
    if isinstance(value, dict):
        return {key: _rewrite(item, change) for key, item in value.items()}
    return value
