"""paho-mqtt, stomp.py and pika, each behind calls that return when the broker has answered."""

import time
from collections import deque
from itertools import count
from queue import SimpleQueue
from typing import Any

import pika
import stomp
from paho.mqtt import client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions
from stomp.utils import Frame

from support import PATIENCE, Broker

# It is not UTF-8, and has the null and the line breaks that end the parts of a STOMP frame.
BINARY_BODY = bytes(range(256)) + b"\n\n\0\r\n"


def properties(packet: int, **values: Any) -> Properties | None:
    """The properties of an MQTT 5 packet, by paho's names."""
    result = Properties(packet)
    for name, value in values.items():
        setattr(result, name, value)
    return result if values else None


class Mqtt:
    """paho-mqtt without a thread: it reads and answers only while a call waits."""

    def __init__(
        self,
        broker: Broker,
        client_id: str = "",
        *,
        version: int = paho.MQTTv5,
        transport: str = "tcp",
        persistent: bool = False,
        login: tuple[str, str] | None = None,
        will: tuple[str, bytes] | None = None,
        manual_ack: bool = False,
    ) -> None:
        is_5 = version == paho.MQTTv5
        self.client = paho.Client(
            paho.CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if is_5 else not persistent,
            protocol=version,
            transport=transport,
            reconnect_on_failure=False,
            manual_ack=manual_ack,
        )
        if login:
            self.client.username_pw_set(*login)
        if will:
            self.client.will_set(*will, qos=1)

        self.messages: deque[paho.MQTTMessage] = deque()
        self.answers: deque[Any] = deque()
        self.endings: deque[Any] = deque()
        self.client.on_message = lambda _client, _data, message: self.messages.append(message)
        self.client.on_connect = lambda _client, _data, flags, code, _: self.answers.append((flags, code))
        self.client.on_publish = self.client.on_subscribe = self.client.on_unsubscribe = (
            lambda _client, _data, _id, codes, _: self.answers.append(codes)
        )
        self.client.on_disconnect = lambda _client, _data, _flags, code, _: self.endings.append(code)

        expiry = properties(PacketTypes.CONNECT, SessionExpiryInterval=3600 if persistent else 0)
        session = {"clean_start": not persistent, "properties": expiry} if is_5 else {}
        self.client.connect("127.0.0.1", broker.mqtt_port, keepalive=10 * PATIENCE, **session)
        flags, self.connack = self.take(self.answers)
        self.session_present = flags.session_present

    def take(self, source: deque[Any]) -> Any:
        deadline = time.monotonic() + PATIENCE
        while not source:
            assert not self.endings, f"disconnected: {self.endings[0]}"
            assert time.monotonic() < deadline, f"waited {PATIENCE} s for the broker"
            self.client.loop()
        return source.popleft()

    def subscribe(self, topic: str, qos: int = 1, identifier: int | None = None, **options: Any) -> int:
        """Returns the code in SUBACK."""
        wishes = {"options": SubscribeOptions(qos, **options)} if options else {"qos": qos}
        named = properties(PacketTypes.SUBSCRIBE, SubscriptionIdentifier=identifier) if identifier else None
        self.client.subscribe(topic, properties=named, **wishes)
        return self.take(self.answers)[0].value

    def unsubscribe(self, topic: str) -> None:
        self.client.unsubscribe(topic)
        self.take(self.answers)

    def publish(self, topic: str, body: bytes, qos: int = 1, retain: bool = False, **values: Any) -> int:
        """Returns the code in the broker's last answer, or 0 if it has none."""
        self.client.publish(topic, body, qos, retain, properties(PacketTypes.PUBLISH, **values))
        return self.take(self.answers).value

    def receive(self) -> paho.MQTTMessage:
        return self.take(self.messages)

    def ending(self) -> int:
        """Waits for the connection to end, and returns the reason code."""
        return self.take(self.endings).value

    def vanish(self) -> None:
        """Closes the socket without a DISCONNECT."""
        self.client.socket().close()

    def close(self) -> None:
        self.client.disconnect()


class Stomp(stomp.ConnectionListener):
    """stomp.py, with a receipt for every frame."""

    def __init__(
        self, broker: Broker, version: str = "1.2", login: tuple[str, str] = ("guest", "guest")
    ) -> None:
        self.version = version
        self.messages: SimpleQueue[Frame] = SimpleQueue()
        self.answers: SimpleQueue[Frame] = SimpleQueue()
        self.receipts = map(str, count())
        kind = {"1.0": stomp.Connection10, "1.1": stomp.Connection11, "1.2": stomp.Connection12}[version]
        # For 1.2 it would send the name of the machine as the virtual host.
        vhost = {"vhost": "/"} if version == "1.2" else {}
        address = ("127.0.0.1", broker.stomp_port)
        self.connection = kind([address], try_loopback_connect=False, auto_decode=False, **vhost)
        self.connection.set_listener("test", self)
        self.connection.connect(*login)
        self.greeting = self.answers.get(timeout=PATIENCE)

    def on_message(self, frame: Frame) -> None:
        self.messages.put(frame)

    def on_receipt(self, frame: Frame) -> None:
        self.answers.put(frame)

    on_connected = on_error = on_receipt

    def attempt(self, method: str, *arguments: Any, **options: Any) -> Frame:
        """Calls that method of stomp.py, and returns the RECEIPT or the ERROR."""
        receipt = next(self.receipts)
        getattr(self.connection, method)(*arguments, receipt=receipt, **options)
        answer = self.answers.get(timeout=PATIENCE)
        assert answer.headers.get("receipt-id") == receipt, answer
        return answer

    def do(self, method: str, *arguments: Any, **options: Any) -> None:
        answer = self.attempt(method, *arguments, **options)
        assert answer.cmd == "RECEIPT", answer

    def subscribe(self, destination: str, ack: str = "auto", headers: dict[str, str] | None = None) -> None:
        self.do("subscribe", destination, id=destination, ack=ack, headers=headers)

    def send(self, destination: str, body: bytes, headers: dict[str, str] | None = None) -> None:
        self.do("send", destination, body, headers=headers)

    def settle(self, method: str, message: Frame, **options: Any) -> None:
        """Sends `ack` or `nack`, which name a message differently in each version."""
        names = {"1.0": ["message-id"], "1.1": ["message-id", "subscription"], "1.2": ["ack"]}[self.version]
        self.do(method, *(message.headers[name] for name in names), **options)

    def receive(self) -> Frame:
        return self.messages.get(timeout=PATIENCE)

    def close(self) -> None:
        """Closes the socket without a DISCONNECT."""
        self.connection.transport.disconnect_socket()


class Amqp:
    """pika, with confirms and a queue of its own."""

    def __init__(self, broker: Broker) -> None:
        self.connection = broker.connect()
        self.channel = self.connection.channel()
        self.messages: SimpleQueue[tuple[Any, pika.BasicProperties, bytes]] = SimpleQueue()
        self.confirms: SimpleQueue[Any] = SimpleQueue()
        self.channel.confirm_delivery(self.confirms.put)
        self.queue = self.channel.queue_declare("", exclusive=True).method.queue
        self.consume(self.queue)

    def consume(self, queue: str) -> None:
        self.channel.basic_consume(queue, lambda _, *message: self.messages.put(message), auto_ack=True)

    def subscribe(self, key: str) -> None:
        self.channel.queue_bind(self.queue, "amq.topic", key)

    def publish(self, key: str, body: bytes, exchange: str = "amq.topic", **values: Any) -> None:
        self.channel.basic_publish(exchange, key, body, pika.BasicProperties(**values))
        assert isinstance(self.confirms.get(timeout=PATIENCE).method, pika.spec.Basic.Ack)

    def receive(self) -> tuple[Any, pika.BasicProperties, bytes]:
        return self.messages.get(timeout=PATIENCE)

    def close(self) -> None:
        self.connection.close()
