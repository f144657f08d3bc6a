"""Each difference that the differential test has found, as a test that needs no RabbitMQ."""

from collections.abc import Iterator
from typing import Any

import pytest

from .player import Player
from .steps import Held, Outcome, Step
from .wire import Fields
from support import Broker

QUORUM: Fields = {"x-queue-type": "quorum"}
TO_DEAD: Fields = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "@dead"}
REFUSING: Fields = {"x-overflow": "reject-publish"}
REPLY_TO = "amq.rabbitmq.reply-to"


class Client:
    def __init__(self, player: Player) -> None:
        self._player = player

    def __call__(self, method: str, channel: int = 1, **fields: Any) -> Outcome:
        return self._player.take(Step(channel, method, **fields))

    def declare(self, queue: str, arguments: Fields) -> Outcome:
        return self("queue.declare", queue=queue, durable=True, arguments=arguments)

    def publish(self, queue: str, body: str = "") -> Outcome:
        return self("basic.publish", routing_key=queue, body=body)

    def request(self) -> None:
        """Sends a request from channel 1, and so learns the address `<reply1>`."""
        self.declare("@requests", {})
        self("basic.consume", queue=REPLY_TO, consumer="replies", no_ack=True)
        self("basic.publish", routing_key="@requests", reply_to=REPLY_TO)
        assert self("basic.get", 3, queue="@requests").messages[0]["reply_to"] == "<reply1>"


@pytest.fixture
def client(broker: Broker) -> Iterator[Client]:
    with Player(broker.amqp_url, "found-") as player:
        yield Client(player)


def bodies(outcome: Outcome) -> list[str]:
    return [message["body"] for message in outcome.messages]


def receipts(outcome: Outcome) -> list[str]:
    return [method for method, _ in outcome.receipts]


class TestAsInRabbitMQ:
    @pytest.mark.parametrize(
        ("arguments", "named"),
        [
            ({"x-message-ttl": 1000}, "x-queue-type"),
            (QUORUM | {"x-message-ttl": 1000}, "x-delivery-limit"),
            (QUORUM | {"x-expires": 1000, "x-dead-letter-exchange": ""}, "x-dead-letter-exchange"),
        ],
    )
    def test_quorum_redeclare_names_the_first_difference(
        self, client: Client, arguments: Fields, named: str
    ) -> None:
        client.declare("@q", QUORUM | {"x-delivery-limit": -1})
        assert f"inequivalent arg '{named}'" in client.declare("@q", arguments).error

    def test_empty_alternate_exchange_routes_nowhere(self, client: Client) -> None:
        client.declare("@q", {})
        client("exchange.declare", exchange="@x", type="direct", arguments={"alternate-exchange": ""})
        outcome = client("basic.publish", exchange="@x", routing_key="@q", mandatory=True)
        assert receipts(outcome) == ["basic.return"]
        assert outcome.queues == {"@q": (0, 0)}

    def test_full_quorum_queue_takes_dead_letters(self, client: Client) -> None:
        client.declare("@q", TO_DEAD | {"x-max-length": 0})
        client.declare("@dead", QUORUM | REFUSING | {"x-max-length": 0})
        assert [client.publish("@q").queues["@dead"] for _ in range(2)] == [(1, 0), (2, 0)]

    def test_mandatory_reply_to_a_requester_who_has_gone_is_not_returned(self, client: Client) -> None:
        client.request()
        client("channel.close", code=200)
        client("confirm.select", 3)
        assert receipts(client("basic.publish", 3, routing_key="<reply1>", mandatory=True)) == ["basic.ack"]

    def test_commit_drops_heads_before_it_requeues(self, client: Client) -> None:
        client.declare("@q", {"x-max-length-bytes": 5})
        client.publish("@q", "small")
        client("basic.get", queue="@q")
        client("tx.select")
        client("basic.reject", tag=Held(0), requeue=True)
        client.publish("@q", "oversized")
        assert client("tx.commit").queues == {"@q": (1, 0)}
        assert bodies(client("basic.get", queue="@q")) == ["small"]

    @pytest.mark.parametrize("limit", [{"x-max-length": 0}, {"x-max-length-bytes": 5}])
    def test_waiting_consumer_lets_no_commit_in_that_a_publish_would_not_pass(
        self, client: Client, limit: Fields
    ) -> None:
        client.declare("@q", REFUSING | limit)
        client("basic.consume", 3, queue="@q", consumer="c")
        client("tx.select")
        client.publish("@q", "oversized")
        outcome = client("tx.commit")
        assert "partial tx completion" in outcome.error
        assert bodies(outcome) == []

    def test_busy_consumer_lets_no_commit_past_a_limit(self, client: Client) -> None:
        client.declare("@q", REFUSING | {"x-max-length": 1})
        client("basic.qos", 3, prefetch_count=1)
        client("basic.consume", 3, queue="@q", consumer="c")
        client.publish("@q", "held")
        client("tx.select")
        client.publish("@q")
        client.publish("@q")
        assert "partial tx completion" in client("tx.commit").error


class TestKeptOnPurpose:
    def test_properties_are_checked_before_the_exchange(self, client: Client) -> None:
        assert "invalid expiration" in client("basic.publish", exchange="@missing", expiration="soon").error

    def test_arguments_are_checked_before_a_quorum_queues_name(self, client: Client) -> None:
        assert "invalid arg 'x-message-ttl'" in client.declare("", QUORUM | {"x-message-ttl": "1"}).error

    def test_arguments_are_checked_against_the_queue_type_first(self, client: Client) -> None:
        arguments = QUORUM | {"x-max-length": "1", "x-max-age": "1D"}
        assert "invalid arg 'x-max-age'" in client.declare("@q", arguments).error

    def test_refusal_of_a_get_names_the_queue_type_plainly(self, client: Client) -> None:
        client.declare("@q", QUORUM | {"x-single-active-consumer": True})
        assert "not supported by quorum queues" in client("basic.get", queue="@q").error

    def test_refusal_of_a_redeclare_leaves_out_an_arrays_items(self, client: Client) -> None:
        client.declare("@q", {})
        assert "the value '[...]' of type 'array'" in client.declare("@q", {"x-overflow": ["a"]}).error

    @pytest.mark.parametrize("name", ["x-consumer-timeout", "x-delivery-limit"])
    def test_limit_must_be_a_number(self, client: Client, name: str) -> None:
        assert f"invalid arg '{name}'" in client.declare("@q", QUORUM | {name: ""}).error

    def test_closing_channel_gets_no_deliveries(self, client: Client) -> None:
        client.declare("@q", TO_DEAD | {"x-max-length": 1})
        client.declare("@dead", {})
        client("basic.consume", queue="@dead", consumer="c", no_ack=True)
        client.publish("@q")
        client("basic.get", queue="@q")
        client.publish("@q")
        assert client("channel.close", code=200).queues == {"@q": (1, 0), "@dead": (1, 0)}

    def test_dead_letter_passes_a_closing_channel_unmarked(self, client: Client) -> None:
        client.declare("@q", TO_DEAD | {"x-message-ttl": 0})
        client.declare("@dead", {})
        client("basic.consume", 3, queue="@dead", consumer="stays")
        client("basic.consume", queue="@dead", consumer="goes", arguments={"x-priority": 5})
        client("basic.consume", queue="@q", consumer="holds")
        client.publish("@q")
        [letter] = client("basic.get", queue="@missing").deliveries["stays"]
        assert not letter["redelivered"]

    def test_publish_arrives_before_its_own_dead_letter(self, client: Client) -> None:
        client.declare("@q", TO_DEAD | {"x-max-length": 0})
        client.declare("@dead", QUORUM)
        client("basic.consume", queue="@dead", consumer="c")
        outcome = client("basic.publish", routing_key="@q", headers={"CC": ["@dead"]})
        assert ["x-death" in message["headers"] for message in outcome.messages] == [False, True]

    def test_holding_a_delivery_does_not_count_as_consuming(self, client: Client) -> None:
        client.declare("@q", QUORUM)
        client.publish("@q")
        assert client("basic.get", queue="@q").queues == {"@q": (0, 0)}
        client("basic.consume", queue="@q", consumer="c")
        client.publish("@q")
        assert client("basic.cancel", consumer="c").queues == {"@q": (0, 0)}

    def test_waiting_to_be_the_single_active_consumer_counts(self, client: Client) -> None:
        client.declare("@q", QUORUM | {"x-single-active-consumer": True})
        client("basic.consume", queue="@q", consumer="active")
        assert client("basic.consume", queue="@q", consumer="waiting").queues == {"@q": (0, 2)}

    def test_requeued_messages_reach_a_consumer_before_a_limit_drops_any(self, client: Client) -> None:
        client.declare("@q", {"x-max-length": 1})
        client("basic.consume", queue="@q", consumer="c")
        client.publish("@q", "first")
        client.publish("@q", "second")
        assert bodies(client("basic.recover", requeue=True)) == ["first", "second"]

    def test_dead_letter_is_new_to_its_next_quorum_queue(self, client: Client) -> None:
        client.declare("@q", QUORUM | TO_DEAD)
        client.declare("@dead", QUORUM)
        client.publish("@q")
        client("basic.get", queue="@q")
        client("basic.reject", tag=Held(0))
        [letter] = client("basic.get", queue="@dead").messages
        assert not letter["redelivered"]
        assert "x-delivery-count" not in letter["headers"]

    def test_message_both_expired_and_over_a_limit_dies_as_expired(self, client: Client) -> None:
        client.declare("@q", TO_DEAD | {"x-message-ttl": 0, "x-max-length": 0})
        client.declare("@dead", {})
        client.publish("@q")
        [letter] = client("basic.get", queue="@dead").messages
        assert letter["headers"]["x-first-death-reason"] == "expired"
        assert [death["reason"] for death in letter["headers"]["x-death"]] == ["expired"]

    def test_second_death_of_a_blind_copy_records_its_key(self, client: Client) -> None:
        client.declare("@q", TO_DEAD)
        client.declare("@dead", TO_DEAD)
        client("basic.publish", routing_key="@q", headers={"BCC": ["@dead"]})
        client("queue.purge", queue="@dead")
        for queue in ("@q", "@dead"):
            client("basic.get", queue=queue)
            client("basic.reject", tag=Held(0))
        [letter] = client("basic.get", queue="@dead").messages
        assert [death["routing-keys"] for death in letter["headers"]["x-death"]] == [["@dead"], ["@q"]]

    def test_quorum_queue_drops_what_it_would_serve_next(self, client: Client) -> None:
        client.declare("@q", QUORUM | {"x-max-length": 1})
        client.publish("@q", "normal")
        for _ in range(3):
            client("basic.publish", routing_key="@q", body="high", priority=9)
        assert bodies(client("basic.get", queue="@q")) == ["normal"]

    def test_death_records_the_routing_key_first_though_it_is_a_blind_copy_too(self, client: Client) -> None:
        client.declare("@q", {"x-dead-letter-exchange": ""})
        client("basic.publish", routing_key="@q", headers={"CC": ["@open"], "BCC": ["@q"]})
        client("basic.get", queue="@q")
        client("basic.reject", tag=Held(0))
        [letter] = client("basic.get", queue="@q").messages
        assert letter["headers"]["x-death"][0]["routing-keys"] == ["@q", "@open"]

    def test_global_prefetch_limits_a_running_quorum_consumer(self, client: Client) -> None:
        client.declare("@q", QUORUM)
        client("basic.consume", queue="@q", consumer="c")
        client("basic.qos", prefetch_count=1, whole_channel=True)
        assert bodies(client.publish("@q", "first")) == ["first"]
        assert bodies(client.publish("@q", "second")) == []
        assert bodies(client("basic.ack", tag=Held(0))) == ["second"]

    def test_commit_requeues_before_it_delivers(self, client: Client) -> None:
        client.declare("@q", {})
        client("basic.consume", queue="@q", consumer="c")
        client.publish("@q", "requeued")
        client("tx.select")
        client("basic.reject", tag=Held(0), requeue=True)
        client.publish("@q", "new")
        assert bodies(client("tx.commit")) == ["requeued", "new"]

    def test_commit_skips_a_queue_that_has_been_deleted(self, client: Client) -> None:
        client("tx.select")
        for queue in ("@gone", "@q"):
            client.declare(queue, {})
            client.publish(queue)
        client("queue.delete", 3, queue="@gone")
        outcome = client("tx.commit")
        assert (outcome.error, outcome.queues) == ("", {"@q": (1, 0)})

    def test_waiting_consumer_lets_a_whole_commit_in(self, client: Client) -> None:
        client.declare("@q", REFUSING | {"x-max-length": 1})
        client("basic.qos", 3, prefetch_count=1)
        client("basic.consume", 3, queue="@q", consumer="c")
        client("tx.select")
        for body in "abc":
            client.publish("@q", body)
        outcome = client("tx.commit")
        assert (bodies(outcome), outcome.queues) == (["a"], {"@q": (2, 1)})

    def test_dead_letters_that_arrive_together_leave_by_priority(self, client: Client) -> None:
        client.declare("@q", TO_DEAD | {"x-max-length-bytes": 7})
        client.declare("@dead", {"x-max-priority": 9})
        client("basic.consume", queue="@dead", consumer="c")
        client.publish("@q", "low")
        client("basic.publish", routing_key="@q", body="high", priority=9)
        assert bodies(client.publish("@q", "oversized")) == ["high", "low", "oversized"]

    @pytest.mark.parametrize("limit", [{"x-max-length": 1}, {"x-max-length-bytes": 1}])
    def test_commit_to_a_quorum_queue_past_its_limit_is_refused(self, client: Client, limit: Fields) -> None:
        client.declare("@q", QUORUM | REFUSING | limit)
        client("tx.select")
        client.publish("@q", "a")
        client.publish("@q", "b")
        assert client("tx.commit").queues == {"@q": (2, 0)}
        client.publish("@q")
        assert "partial tx completion" in client("tx.commit").error

    def test_refusal_of_an_empty_weight_quotes_it(self, client: Client) -> None:
        client.declare("@q", {})
        client("exchange.declare", exchange="@x", type="x-consistent-hash")
        assert client("queue.bind", queue="@q", exchange="@x").error.endswith('an integer: <<"">>')

    def test_requester_can_declare_its_own_reply_address(self, client: Client) -> None:
        client.request()
        assert client("queue.declare", queue="<reply1>", passive=True).replies == [
            ("queue.declare-ok", {"queue": "<reply1>", "messages": 0, "consumers": 1})
        ]
