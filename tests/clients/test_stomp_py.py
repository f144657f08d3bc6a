"""stomp.py, with each version of the protocol."""

import random

import pytest

from peers import BINARY_BODY, Stomp
from support import wait_until

each_version = pytest.mark.parametrize("version", ["1.0", "1.1", "1.2"])
from_1_1 = pytest.mark.parametrize("version", ["1.1", "1.2"])


@each_version
def test_bodies_arrive_whole_and_in_order(connect, version):
    client = connect(Stomp, version)
    assert client.greeting.headers["version"] == version
    bodies = [b"", "grüße".encode(), BINARY_BODY, random.Random(0).randbytes(200_000)]
    for body in bodies:
        client.send("/queue/scans", body)
    client.subscribe("/queue/scans")
    got = [client.receive() for _ in bodies]
    assert [message.body for message in got] == bodies
    assert {message.headers["destination"] for message in got} == {"/queue/scans"}


@each_version
@pytest.mark.parametrize(("mode", "left"), [("client", [b"3"]), ("client-individual", [b"1", b"3"])])
def test_what_an_ack_does_not_cover_comes_again(connect, broker, version, mode, left):
    first = connect(Stomp, version)
    first.subscribe("/queue/jobs", mode)
    for body in (b"1", b"2", b"3"):
        first.send("/queue/jobs", body)
    first.settle("ack", [first.receive() for _ in range(3)][1])
    first.close()
    wait_until(lambda: broker.ready("jobs") == len(left), "the rest to be requeued")

    second = connect(Stomp, version)
    second.subscribe("/queue/jobs")
    got = [second.receive() for _ in left]
    assert [(m.body, m.headers["redelivered"]) for m in got] == [(body, "true") for body in left]


@from_1_1
def test_nack_requeues_or_dead_letters(connect, version):
    client = connect(Stomp, version)
    arguments = {"x-dead-letter-exchange": "amq.topic", "x-dead-letter-routing-key": "failed"}
    client.subscribe("/topic/failed")
    client.subscribe("/queue/jobs", "client-individual", arguments)
    client.send("/amq/queue/jobs", b"hard")
    client.settle("nack", client.receive())
    again = client.receive()
    assert (again.headers["subscription"], again.headers["redelivered"]) == ("/queue/jobs", "true")
    client.settle("nack", again, requeue="false")
    dead = client.receive()
    assert (dead.headers["subscription"], dead.body) == ("/topic/failed", b"hard")


@from_1_1
def test_header_values_are_escaped(connect, version):
    client = connect(Stomp, version)
    client.subscribe("/topic/notes")
    client.send("/topic/notes", b"", {"path": "C:\\new\nline é"})
    assert client.receive().headers["path"] == "C:\\new\nline é"


@each_version
def test_transaction_takes_effect_at_commit(connect, version):
    client = connect(Stomp, version)
    client.subscribe("/queue/ledger")
    for name in ("kept", "dropped"):
        client.do("begin", name)
        client.send("/queue/ledger", name.encode(), {"transaction": name})
    client.send("/queue/ledger", b"before")
    client.do("abort", "dropped")
    client.do("commit", "kept")
    client.send("/queue/ledger", b"after")
    assert [client.receive().body for _ in range(3)] == [b"before", b"kept", b"after"]


def test_prefetch_leaves_the_rest_to_be_overtaken(connect):
    client = connect(Stomp)
    client.subscribe("/queue/jobs", "client", {"prefetch-count": "1", "x-max-priority": "9"})
    for priority in "129":
        client.send("/amq/queue/jobs", priority.encode(), {"priority": priority})
    for body in (b"1", b"9", b"2"):
        message = client.receive()
        assert message.body == body
        client.settle("ack", message)


def test_durable_subscription_collects_while_its_client_is_away(connect):
    durable = {"durable": "true", "auto-delete": "false"}
    reader = connect(Stomp)
    reader.subscribe("/topic/news.*", headers=durable)
    reader.do("disconnect")
    connect(Stomp).send("/topic/news.local", b"missed")
    reader = connect(Stomp)
    reader.subscribe("/topic/news.*", headers=durable)
    assert reader.receive().body == b"missed"


def test_stream_is_read_from_an_offset(connect):
    client = connect(Stomp)
    for body in (b"a", b"b", b"c"):
        client.send("/queue/events", body, {"x-queue-type": "stream"})
    client.subscribe("/amq/queue/events", "client", {"prefetch-count": "9", "x-stream-offset": "offset=1"})
    got = [client.receive(), client.receive()]
    assert [(m.headers["x-stream-offset"], m.body) for m in got] == [("1", b"b"), ("2", b"c")]


@each_version
def test_errors_name_their_cause(connect, version):
    refusal = connect(Stomp, version, login=("guest", "wrong")).greeting
    assert (refusal.cmd, refusal.headers["message"]) == ("ERROR", "Bad CONNECT")
    client = connect(Stomp, version)
    error = client.attempt("subscribe", "/amq/queue/missing", id="1")
    assert (error.cmd, error.headers["message"]) == ("ERROR", "not_found")
    assert b"missing" in error.body
    wait_until(lambda: not client.connection.is_connected(), "the broker to close the connection")
