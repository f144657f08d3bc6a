"""Eclipse's paho-mqtt. A message that must not arrive is followed by one that must."""

import random

import pytest
from paho.mqtt.client import MQTTv5, MQTTv31, MQTTv311

from peers import BINARY_BODY, Mqtt

VERSIONS = [pytest.param(MQTTv311, id="3.1.1"), pytest.param(MQTTv5, id="5")]
each_version = pytest.mark.parametrize("version", VERSIONS)


@pytest.mark.parametrize("transport", ["tcp", "websockets"])
@pytest.mark.parametrize("version", [pytest.param(MQTTv31, id="3.1"), *VERSIONS])
def test_bodies_arrive_whole_with_each_qos(connect, version, transport):
    sensor = connect(Mqtt, "sensor", version=version, transport=transport)
    display = connect(Mqtt, "display", version=version, transport=transport)
    assert display.subscribe("sensors/+/#", qos=2) == 2
    for qos, body in enumerate([b"", BINARY_BODY, random.Random(0).randbytes(70_000)]):
        sensor.publish("sensors/10.0.0.1/küche", body, qos)
        message = display.receive()
        assert (message.topic, message.payload, message.qos) == ("sensors/10.0.0.1/küche", body, qos)


@each_version
def test_subscription_limits_the_qos_until_it_ends(connect, version):
    sensor, display = connect(Mqtt, version=version), connect(Mqtt, version=version)
    assert display.subscribe("door", qos=0) == 0
    display.subscribe("window")
    sensor.publish("door", b"open", qos=2)
    assert display.receive().qos == 0
    display.unsubscribe("door")
    sensor.publish("door", b"shut")
    sensor.publish("window", b"ajar")
    assert display.receive().payload == b"ajar"


@each_version
def test_retained_messages_match_wildcards(connect, version):
    sensor, display = connect(Mqtt, version=version), connect(Mqtt, version=version)
    for room, body in [("hall", b"17"), ("attic", b"9"), ("cellar", b"4"), ("hall", b"18"), ("cellar", b"")]:
        sensor.publish(f"rooms/{room}", body, retain=True)
    display.subscribe("rooms/+")
    got = [display.receive(), display.receive()]
    sensor.publish("rooms/porch", b"2", retain=True)
    assert [(m.topic, m.payload, m.retain) for m in [*got, display.receive()]] == [
        ("rooms/attic", b"9", True),
        ("rooms/hall", b"18", True),
        ("rooms/porch", b"2", False),
    ]


def test_publish_after_suback_comes_after_the_retained_message(connect):
    sensor = connect(Mqtt)
    # A broker that reads retained messages too late gets it right in most tries.
    for number in range(25):
        topic, display = f"doors/{number}", connect(Mqtt)
        sensor.publish(topic, b"shut", retain=True)
        display.subscribe(topic)
        sensor.publish(topic, b"open", retain=True)
        got = [display.receive(), display.receive()]
        assert [(m.payload, m.retain) for m in got] == [(b"shut", True), (b"open", False)]


@each_version
def test_persistent_session_keeps_what_is_unacknowledged_or_missed(connect, version):
    sender = connect(Mqtt, version=version)
    pump = connect(Mqtt, "pump", version=version, persistent=True, manual_ack=True)
    assert not pump.session_present
    pump.subscribe("commands/pump", qos=2)
    sender.publish("commands/pump", b"start")
    assert not pump.receive().dup
    pump.vanish()
    sender.publish("commands/pump", b"stop", qos=2)

    pump = connect(Mqtt, "pump", version=version, persistent=True)
    assert pump.session_present
    again, missed = pump.receive(), pump.receive()
    assert (again.payload, again.dup) == (b"start", True)
    assert (missed.payload, missed.qos) == (b"stop", 2)
    assert not connect(Mqtt, "pump", version=version).session_present


@each_version
def test_will_is_published_only_without_a_goodbye(connect, version):
    watcher = connect(Mqtt, version=version)
    watcher.subscribe("gone/+")
    connect(Mqtt, version=version, will=("gone/polite", b"left")).close()
    connect(Mqtt, version=version, will=("gone/abrupt", BINARY_BODY)).vanish()
    message = watcher.receive()
    assert (message.topic, message.payload) == ("gone/abrupt", BINARY_BODY)


@each_version
def test_login_names_the_virtual_host_and_needs_the_password(connect, version):
    assert connect(Mqtt, version=version, login=("/:guest", "guest")).connack == "Success"
    assert connect(Mqtt, version=version, login=("guest", "wrong")).connack == "Bad user name or password"
    assert connect(Mqtt, version=version, login=("missing:guest", "guest")).connack == "Not authorized"


def test_second_connection_takes_over(connect):
    first = connect(Mqtt, "pump")
    assert connect(Mqtt, "pump").connack == "Success"
    assert first.ending() == 142


def test_shared_subscription_gives_each_message_to_one_member(connect):
    sender, *workers = (connect(Mqtt) for _ in range(3))
    for worker in workers:
        worker.subscribe("$share/workers/jobs/#")
    for number in range(6):
        sender.publish("jobs/new", b"%d" % number)
    shares = [[int(worker.receive().payload) for _ in range(3)] for worker in workers]
    assert sorted(shares) == [[0, 2, 4], [1, 3, 5]]


def test_subscription_options_and_identifiers(connect):
    ann, bob = connect(Mqtt, "ann"), connect(Mqtt, "bob")
    assert bob.publish("nobody/listens", b"") == 16
    bob.publish("chat/all", b"old", retain=True)
    for identifier, topic in [(7, "chat/+"), (8, "chat/#")]:
        ann.subscribe(topic, identifier=identifier, noLocal=True, retainAsPublished=True, retainHandling=2)
    ann.publish("chat/all", b"own")
    bob.publish("chat/all", b"new", retain=True)
    message = ann.receive()
    assert (message.payload, message.retain) == (b"new", True)
    assert sorted(message.properties.SubscriptionIdentifier) == [7, 8]


def test_properties_that_amqp_has_no_place_for_reach_a_subscriber(connect):
    sent = {
        "UserProperty": [("via", "b"), ("unit", "°C"), ("via", "a")],
        "ContentType": "text/" + "x" * 300,
        "CorrelationData": BINARY_BODY,
        "ResponseTopic": "replies/10.0.0.1",
        "PayloadFormatIndicator": 1,
    }
    sensor, display = connect(Mqtt), connect(Mqtt)
    display.subscribe("readings")
    sensor.publish("readings", b"21.5", **sent)
    got = display.receive().properties
    assert {name: getattr(got, name) for name in sent} == sent


def test_topic_alias_stands_for_its_topic(connect):
    sensor, display = connect(Mqtt), connect(Mqtt)
    display.subscribe("a/long/name")
    sensor.publish("a/long/name", b"1", TopicAlias=3)
    sensor.publish("", b"2", TopicAlias=3)
    got = [display.receive(), display.receive()]
    assert [(m.topic, m.payload) for m in got] == [("a/long/name", b"1"), ("a/long/name", b"2")]
