"""AMQP 0-9-1 on a socket. Unlike a client library, it keeps field types and sends mistakes."""

import socket
import struct
from dataclasses import dataclass
from io import BytesIO
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

Fields = dict[str, Any]

TIMEOUT_SECONDS = 30
METHOD, HEADER, BODY = 1, 2, 3

# A field is `name:kind`. A kind is a table's type tag, `n` for a short string or `?` for a bit.
_CLOSE = "code:u text:n class_id:u method_id:u"
_TUNE = "channel_max:u frame_max:i heartbeat:u"
_EXCHANGE_BINDING = "_:u destination:n source:n routing_key:n nowait:? arguments:F"
METHODS = {
    "connection.start": (10, 10, "major:B minor:B server:F mechanisms:S locales:S"),
    "connection.start-ok": (10, 11, "client:F mechanism:n response:S locale:n"),
    "connection.tune": (10, 30, _TUNE),
    "connection.tune-ok": (10, 31, _TUNE),
    "connection.open": (10, 40, "vhost:n _:n _:?"),
    "connection.open-ok": (10, 41, ""),
    "connection.close": (10, 50, _CLOSE),
    "connection.close-ok": (10, 51, ""),
    "channel.open": (20, 10, "_:n"),
    "channel.open-ok": (20, 11, ""),
    "channel.flow": (20, 20, "active:?"),
    "channel.flow-ok": (20, 21, "active:?"),
    "channel.close": (20, 40, _CLOSE),
    "channel.close-ok": (20, 41, ""),
    "exchange.declare": (
        40,
        10,
        "_:u exchange:n type:n passive:? durable:? auto_delete:? internal:? nowait:? arguments:F",
    ),
    "exchange.declare-ok": (40, 11, ""),
    "exchange.delete": (40, 20, "_:u exchange:n if_unused:? nowait:?"),
    "exchange.delete-ok": (40, 21, ""),
    "exchange.bind": (40, 30, _EXCHANGE_BINDING),
    "exchange.bind-ok": (40, 31, ""),
    "exchange.unbind": (40, 40, _EXCHANGE_BINDING),
    "exchange.unbind-ok": (40, 51, ""),
    "queue.declare": (
        50,
        10,
        "_:u queue:n passive:? durable:? exclusive:? auto_delete:? nowait:? arguments:F",
    ),
    "queue.declare-ok": (50, 11, "queue:n messages:i consumers:i"),
    "queue.bind": (50, 20, "_:u queue:n exchange:n routing_key:n nowait:? arguments:F"),
    "queue.bind-ok": (50, 21, ""),
    "queue.purge": (50, 30, "_:u queue:n nowait:?"),
    "queue.purge-ok": (50, 31, "messages:i"),
    "queue.delete": (50, 40, "_:u queue:n if_unused:? if_empty:? nowait:?"),
    "queue.delete-ok": (50, 41, "messages:i"),
    "queue.unbind": (50, 50, "_:u queue:n exchange:n routing_key:n arguments:F"),
    "queue.unbind-ok": (50, 51, ""),
    "basic.qos": (60, 10, "prefetch_size:i prefetch_count:u whole_channel:?"),
    "basic.qos-ok": (60, 11, ""),
    "basic.consume": (
        60,
        20,
        "_:u queue:n consumer:n no_local:? no_ack:? exclusive:? nowait:? arguments:F",
    ),
    "basic.consume-ok": (60, 21, "consumer:n"),
    "basic.cancel": (60, 30, "consumer:n nowait:?"),
    "basic.cancel-ok": (60, 31, "consumer:n"),
    "basic.publish": (60, 40, "_:u exchange:n routing_key:n mandatory:? immediate:?"),
    "basic.return": (60, 50, "code:u text:n exchange:n routing_key:n"),
    "basic.deliver": (60, 60, "consumer:n tag:l redelivered:? exchange:n routing_key:n"),
    "basic.get": (60, 70, "_:u queue:n no_ack:?"),
    "basic.get-ok": (60, 71, "tag:l redelivered:? exchange:n routing_key:n messages:i"),
    "basic.get-empty": (60, 72, ""),
    "basic.ack": (60, 80, "tag:l multiple:?"),
    "basic.reject": (60, 90, "tag:l requeue:?"),
    "basic.recover": (60, 110, "requeue:?"),
    "basic.recover-ok": (60, 111, ""),
    "basic.nack": (60, 120, "tag:l multiple:? requeue:?"),
    "confirm.select": (85, 10, "nowait:?"),
    "confirm.select-ok": (85, 11, ""),
    "tx.select": (90, 10, ""),
    "tx.select-ok": (90, 11, ""),
    "tx.commit": (90, 20, ""),
    "tx.commit-ok": (90, 21, ""),
    "tx.rollback": (90, 30, ""),
    "tx.rollback-ok": (90, 31, ""),
}
NAMES = {(class_id, method_id): name for name, (class_id, method_id, _) in METHODS.items()}
WITH_CONTENT = {"basic.publish", "basic.return", "basic.deliver", "basic.get-ok"}
PROPERTIES = (
    "content_type:n content_encoding:n headers:F delivery_mode:B priority:B correlation_id:n "
    "reply_to:n expiration:n message_id:n timestamp:T type:n user_id:n app_id:n"
)
# From a type tag to the format of `struct`.
NUMBERS = dict(zip("tbBsuIilTfd", "?bBhHiIqQfd", strict=True))
PLAIN_TAGS = {bool: "t", int: "I", str: "S", list: "A", dict: "F", type(None): "V"}
ABSENT: Fields = {"n": "", "S": "", "F": {}}


@dataclass(frozen=True)
class Typed:
    """A table's value whose type tag is not the one that its Python type implies."""

    tag: str
    value: Any

    def __repr__(self) -> str:
        return f"Typed({self.tag!r}, {self.value!r})"


class Frame(NamedTuple):
    """A method. If it has content, `fields` also holds `body` and the properties."""

    channel: int
    method: str
    fields: Fields


def _layout(fields: str) -> list[tuple[str, str]]:
    return [(field[:-2], field[-1]) for field in fields.split()]


def _encode(kind: str, value: Any) -> bytes:
    if kind in NUMBERS:
        return struct.pack(">" + NUMBERS[kind], value)
    if kind == "V":
        return b""
    if kind == "F":
        data = b"".join(_encode("n", key) + _encode_tagged(item) for key, item in value.items())
    elif kind == "A":
        data = b"".join(map(_encode_tagged, value))
    else:
        data = value.encode()
    return _encode("B" if kind == "n" else "i", len(data)) + data


def _encode_tagged(value: Any) -> bytes:
    typed = value if isinstance(value, Typed) else Typed(PLAIN_TAGS[type(value)], value)
    return typed.tag.encode() + _encode(typed.tag, typed.value)


def _decode(kind: str, source: BytesIO) -> Any:
    if kind in NUMBERS:
        number = struct.Struct(">" + NUMBERS[kind])
        return number.unpack(source.read(number.size))[0]
    if kind == "V":
        return None
    data = source.read(_decode("B" if kind == "n" else "i", source))
    if kind not in "AF":
        return data.decode(errors="replace")
    inner = BytesIO(data)
    items = []
    while inner.tell() < len(data):
        items.append((_decode("n", inner) if kind == "F" else "", _decode_tagged(inner)))
    return dict(items) if kind == "F" else [item for _, item in items]


def _decode_tagged(source: BytesIO) -> Any:
    tag = source.read(1).decode()
    value = _decode(tag, source)
    return value if PLAIN_TAGS.get(type(value)) == tag else Typed(tag, value)


def _encode_method(method: str, fields: Fields) -> bytes:
    class_id, method_id, layout = METHODS[method]
    data = bytearray(struct.pack(">HH", class_id, method_id))
    bit = 0
    for name, kind in _layout(layout):
        if kind != "?":
            data += _encode(kind, fields.get(name, ABSENT.get(kind, 0)))
            bit = 0
            continue
        if bit == 0:
            data.append(0)
        data[-1] |= fields.get(name, False) << bit
        bit += 1
    return bytes(data)


def _decode_method(source: BytesIO) -> tuple[str, Fields]:
    method = NAMES[_decode("u", source), _decode("u", source)]
    fields: Fields = {}
    bits = None
    for name, kind in _layout(METHODS[method][2]):
        if kind == "?":
            bits = _decode("B", source) if bits is None else bits >> 1
            fields[name] = bool(bits & 1)
        else:
            fields[name], bits = _decode(kind, source), None
    return method, fields


def _encode_header(body_size: int, fields: Fields) -> bytes:
    flags, data = 0, b""
    for index, (name, kind) in enumerate(_layout(PROPERTIES)):
        if name in fields:
            flags |= 0x8000 >> index
            data += _encode(kind, fields[name])
    return struct.pack(">HHQH", 60, 0, body_size, flags) + data


def _decode_header(source: BytesIO) -> tuple[int, Fields]:
    body_size, flags = struct.unpack(">4xQH", source.read(14))
    layout = enumerate(_layout(PROPERTIES))
    return body_size, {
        name: _decode(kind, source) for index, (name, kind) in layout if flags & 0x8000 >> index
    }


class Connection:
    """An open connection without heartbeats. A body that it sends must fit in one frame."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self.user = unquote(parts.username or "guest")
        self._socket = socket.create_connection((parts.hostname, parts.port or 5672), TIMEOUT_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = self._socket.makefile("rb")
        self._socket.sendall(b"AMQP\x00\x00\x09\x01")
        self._expect("connection.start")
        capabilities = {"consumer_cancel_notify": True, "authentication_failure_close": True}
        login = {
            "client": {"capabilities": capabilities},
            "mechanism": "PLAIN",
            "response": f"\0{self.user}\0{unquote(parts.password or 'guest')}",
            "locale": "en_US",
        }
        self.send(0, "connection.start-ok", login)
        self.send(0, "connection.tune-ok", self._expect("connection.tune") | {"heartbeat": 0})
        self.send(0, "connection.open", {"vhost": unquote(parts.path[1:]) or "/"})
        self._expect("connection.open-ok")

    def send(self, channel: int, method: str, fields: Fields) -> None:
        """Sends a method. A field that is left out is zero, false or empty."""
        frames = [(METHOD, _encode_method(method, fields))]
        if method in WITH_CONTENT:
            body = fields.get("body", "").encode()
            frames.append((HEADER, _encode_header(len(body), fields)))
            if body:
                frames.append((BODY, body))
        self._socket.sendall(
            b"".join(struct.pack(">BHI", kind, channel, len(data)) + data + b"\xce" for kind, data in frames)
        )

    def receive(self) -> Frame:
        channel, payload = self._read_frame()
        method, fields = _decode_method(payload)
        if method in WITH_CONTENT:
            body_size, properties = _decode_header(self._read_frame()[1])
            body = b""
            while len(body) < body_size:
                body += self._read_frame()[1].read()
            fields |= properties | {"body": body.decode()}
        return Frame(channel, method, fields)

    def close(self) -> None:
        self._input.close()
        self._socket.close()

    def _expect(self, method: str) -> Fields:
        frame = self.receive()
        if frame.method != method:
            raise ConnectionError(f"expected {method}, received {frame}")
        return frame.fields

    def _read_frame(self) -> tuple[int, BytesIO]:
        header = self._input.read(7)
        if len(header) < 7:
            raise ConnectionError("the broker closed the socket without a connection.close")
        channel, size = struct.unpack(">xHI", header)
        return channel, BytesIO(self._input.read(size + 1)[:-1])
