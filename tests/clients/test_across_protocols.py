"""What is published in one of AMQP, MQTT and STOMP is consumed in each of them."""

from dataclasses import dataclass, field, replace
from itertools import product

import pytest

from peers import BINARY_BODY, Amqp, Mqtt, Stomp
from support import wait_until


@dataclass(frozen=True)
class Message:
    """What all three protocols can say."""

    body: bytes
    key: str = "sensors.kitchen.temperature"
    persistent: bool = False
    headers: dict[str, str] = field(default_factory=dict)
    content_type: str | None = None
    correlation: str | None = None
    seconds_to_live: int | None = None


def given(values: dict) -> dict:
    return {name: value for name, value in values.items() if value is not None}


class OverAmqp(Amqp):
    def listen(self) -> None:
        self.subscribe("sensors.*.temperature")

    def put(self, message: Message) -> None:
        self.publish(
            message.key,
            message.body,
            delivery_mode=2 if message.persistent else 1,
            headers=message.headers or None,
            content_type=message.content_type,
            correlation_id=message.correlation,
            expiration=message.seconds_to_live and str(message.seconds_to_live * 1000),
        )

    def get(self) -> Message:
        delivery, properties, body = self.receive()
        return Message(
            body,
            delivery.routing_key,
            properties.delivery_mode == 2,
            properties.headers or {},
            properties.content_type,
            properties.correlation_id,
            properties.expiration and int(properties.expiration) // 1000,
        )


class OverMqtt(Mqtt):
    def listen(self) -> None:
        self.subscribe("sensors/+/temperature")

    def put(self, message: Message) -> None:
        properties = {
            "UserProperty": list(message.headers.items()) or None,
            "ContentType": message.content_type,
            "CorrelationData": message.correlation and message.correlation.encode(),
            "MessageExpiryInterval": message.seconds_to_live,
        }
        self.publish(
            message.key.replace(".", "/"), message.body, int(message.persistent), **given(properties)
        )

    def get(self) -> Message:
        message = self.receive()
        properties = vars(message.properties)
        assert "." not in message.topic
        return Message(
            message.payload,
            message.topic.replace("/", "."),
            message.qos == 1,
            dict(properties.get("UserProperty", [])),
            properties.get("ContentType"),
            properties.get("CorrelationData", b"").decode() or None,
            properties.get("MessageExpiryInterval"),
        )


class OverStomp(Stomp):
    def listen(self) -> None:
        self.subscribe("/topic/sensors.*.temperature")

    def put(self, message: Message) -> None:
        properties = {
            "persistent": "true" if message.persistent else None,
            "content-type": message.content_type,
            "correlation-id": message.correlation,
            "expiration": message.seconds_to_live and str(message.seconds_to_live * 1000),
        }
        self.send(f"/topic/{message.key}", message.body, message.headers | given(properties))

    def get(self) -> Message:
        frame = self.receive()
        headers = dict(frame.headers)
        for name in ("subscription", "message-id", "redelivered", "content-length"):
            del headers[name]
        return Message(
            frame.body,
            key=headers.pop("destination").removeprefix("/topic/"),
            persistent=headers.pop("persistent", None) == "true",
            content_type=headers.pop("content-type", None),
            correlation=headers.pop("correlation-id", None),
            seconds_to_live=int(headers.pop("expiration", 0)) // 1000 or None,
            headers=headers,
        )


PROTOCOLS = {"amqp": OverAmqp, "mqtt": OverMqtt, "stomp": OverStomp}


@pytest.mark.parametrize(("source", "target"), list(product(PROTOCOLS, repeat=2)))
def test_message_arrives_as_it_was_sent(connect, source, target):
    sender, receiver = connect(PROTOCOLS[source]), connect(PROTOCOLS[target])
    receiver.listen()
    sender.put(Message(b"not asked for", key="sensors.kitchen.humidity"))
    for message in (Message(b""), Message(BINARY_BODY), Message(BINARY_BODY * 600, persistent=True)):
        sender.put(message)
        assert receiver.get() == message

    headers = {"unit": "°C", "origin": "C:\\probe\n2"}
    full = Message(b"21.5", persistent=True, headers=headers, content_type="text/plain", correlation="réq-7")
    sender.put(replace(full, seconds_to_live=3600))
    got = receiver.get()
    assert replace(got, seconds_to_live=None) == full
    # Only MQTT is told how much is left.
    assert got.seconds_to_live in (range(3300, 3601) if target == "mqtt" else [3600])


def test_expiry_from_each_protocol_takes_effect(connect):
    watcher = connect(Amqp)
    watcher.subscribe("expired")
    arguments = {"x-dead-letter-exchange": "amq.topic", "x-dead-letter-routing-key": "expired"}
    watcher.channel.queue_declare("unread", durable=True, arguments=arguments)
    watcher.channel.queue_bind("unread", "amq.topic", "sensors.#")
    for name, kind in PROTOCOLS.items():
        connect(kind).put(Message(name.encode(), persistent=True, seconds_to_live=1))
    assert [watcher.receive()[2].decode() for _ in PROTOCOLS] == list(PROTOCOLS)


def test_typed_headers_become_text_and_nested_ones_are_left_out(connect):
    device, page = connect(OverMqtt), connect(OverStomp)
    device.listen()
    page.listen()
    headers = {"count": -3, "valid": True, "table": {"a": 1}, "array": [1]}
    connect(Amqp).publish("sensors.hall.temperature", b"", headers=headers)
    assert device.get().headers == page.get().headers == {"count": "-3", "valid": "true"}


def test_amqp_consumer_sees_what_only_mqtt_has(connect):
    consumer = connect(Amqp)
    consumer.subscribe("hosts.#")
    connect(Mqtt).publish("hosts/10.0.0.1", b"up", qos=2, retain=True, PayloadFormatIndicator=1)
    delivery, properties, _ = consumer.receive()
    assert (delivery.routing_key, properties.delivery_mode) == ("hosts.10.0.0.1", 2)
    assert properties.headers == {
        "x-mqtt-qos": 2,
        "x-mqtt-retain": True,
        "x-mqtt-topic": "hosts/10.0.0.1",
        "x-mqtt-utf8": True,
    }


def test_mqtt_session_is_a_queue_that_collects_from_every_protocol(connect, broker):
    device = connect(OverMqtt, "display", persistent=True)
    device.listen()
    device.close()
    queue = "mqtt-subscription-displayqos1"
    channel = connect(Amqp).channel
    wait_until(lambda: channel.queue_declare(queue, passive=True).method.consumer_count == 0, "it to leave")
    for name, kind in PROTOCOLS.items():
        connect(kind).put(Message(name.encode(), persistent=True))
    assert broker.ready(queue) == 3
    device = connect(OverMqtt, "display", persistent=True)
    assert [device.get().body.decode() for _ in PROTOCOLS] == list(PROTOCOLS)


@pytest.mark.parametrize(("correlation", "is_text"), [(b"7", True), (b"\xff\0", False)])
def test_mqtt_asks_amqp(connect, correlation, is_text):
    caller, server = connect(Mqtt), connect(Amqp)
    server.subscribe("rpc")
    caller.subscribe("replies/ann")
    caller.publish("rpc", b"ping", ResponseTopic="replies/ann", CorrelationData=correlation)
    _, request, body = server.receive()
    echo = (
        {"correlation_id": request.correlation_id}
        if is_text
        else {"headers": {"x-correlation-id": request.headers["x-correlation-id"]}}
    )
    server.publish(request.headers["x-reply-to-topic"], body.upper(), **echo)
    reply = caller.receive()
    assert (reply.payload, reply.properties.CorrelationData) == (b"PING", correlation)


def test_mqtt_asks_stomp(connect):
    caller, server = connect(Mqtt), connect(Stomp)
    server.subscribe("/topic/rpc")
    caller.subscribe("replies/ann")
    caller.publish("rpc", b"ping", ResponseTopic="replies/ann", CorrelationData=b"7")
    request = server.receive()
    echo = {"correlation-id": request.headers["correlation-id"]}
    server.send(f"/topic/{request.headers['x-reply-to-topic']}", request.body.upper(), echo)
    reply = caller.receive()
    assert (reply.payload, reply.properties.CorrelationData) == (b"PING", b"7")


@pytest.mark.parametrize("protocol", ["amqp", "stomp"])
def test_mqtt_answers(connect, protocol):
    caller, server = connect(PROTOCOLS[protocol]), connect(Mqtt)
    server.subscribe("rpc")
    caller.listen()
    reply_key = "sensors.hall.temperature"
    caller.put(Message(b"ping", "rpc", headers={"x-reply-to-topic": reply_key}, correlation="7"))
    request = server.receive()
    echo = request.properties.CorrelationData
    server.publish(request.properties.ResponseTopic, request.payload.upper(), qos=0, CorrelationData=echo)
    assert caller.get() == Message(b"PING", reply_key, correlation="7")


def test_stomp_asks_amqp(connect):
    caller, server = connect(Stomp), connect(Amqp)
    server.subscribe("rpc")
    caller.send("/topic/rpc", b"ping", {"reply-to": "/temp-queue/answers", "correlation-id": "7"})
    _, request, body = server.receive()
    server.publish(request.reply_to, body.upper(), exchange="", correlation_id=request.correlation_id)
    reply = caller.receive()
    assert reply.headers["subscription"] == "/temp-queue/answers"
    assert (reply.body, reply.headers["correlation-id"]) == (b"PING", "7")


@pytest.mark.parametrize("direct", [False, True], ids=["own queue", "direct reply-to"])
def test_amqp_asks_stomp(connect, direct):
    caller, server = connect(Amqp), connect(Stomp)
    server.subscribe("/queue/rpc")
    reply_to = "amq.rabbitmq.reply-to" if direct else caller.queue
    if direct:
        caller.consume(reply_to)
    caller.publish("rpc", b"ping", exchange="", reply_to=reply_to, correlation_id="7")
    request = server.receive()
    echo = {"correlation-id": request.headers["correlation-id"]}
    server.send(request.headers["reply-to"], request.body.upper(), echo)
    _, reply, body = caller.receive()
    assert (body, reply.correlation_id) == (b"PING", "7")
