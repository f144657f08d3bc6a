"""The command line tools of rabbitmq-c, which Debian ships as amqp-tools."""

import random
import subprocess

import pytest

from support import PATIENCE, Broker, wait_until

EMPTY_QUEUE = 2  # amqp-get's exit status


@pytest.fixture
def amqp(broker: Broker):
    """`amqp("get", ...)` runs amqp-get, expects `status`, and returns all that it printed."""

    def run(tool: str, *arguments: str, stdin: bytes = b"", status: int = 0) -> bytes:
        command = [f"amqp-{tool}", "--url", broker.amqp_url, *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=PATIENCE)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return run


def test_declare_publish_get_and_delete(amqp):
    assert amqp("declare-queue", "--queue", "jobs", "--durable") == b"jobs\n"
    amqp("publish", "--routing-key", "jobs", "--persistent", "--body", "first")
    amqp("publish", "--routing-key", "jobs", "--persistent", "--body", "second")
    assert amqp("get", "--queue", "jobs") == b"first"
    assert amqp("delete-queue", "--queue", "jobs") == b"1\n"
    assert b"404" in amqp("get", "--queue", "jobs", status=1)


def test_body_of_many_frames_comes_back_whole(amqp):
    body = random.Random(0).randbytes(1_000_000)
    amqp("declare-queue", "--queue", "scans", "--durable")
    amqp("publish", "--routing-key", "scans", stdin=body)
    assert amqp("get", "--queue", "scans") == body
    amqp("get", "--queue", "scans", status=EMPTY_QUEUE)


def test_consume_acks_what_its_command_handles(amqp, broker):
    amqp("declare-queue", "--queue", "jobs", "--durable")
    amqp("publish", "--routing-key", "jobs", "--line-buffered", stdin=b"1\n2\n3\n")
    assert amqp("consume", "--queue", "jobs", "--count", "2", "cat") == b"1\n2\n"
    assert amqp("get", "--queue", "jobs") == b"3\n"
    assert broker.ready("jobs") == 0


def test_consume_leaves_what_its_command_fails(amqp):
    amqp("declare-queue", "--queue", "jobs", "--durable")
    amqp("publish", "--routing-key", "jobs", "--body", "hard")
    amqp("consume", "--queue", "jobs", "--count", "1", "--", "sh", "-c", "cat; exit 1")
    assert amqp("consume", "--queue", "jobs", "--count", "1", "cat") == b"hard"


def test_consume_binds_a_queue_of_its_own(amqp, broker, spawn):
    binding = ["--exchange", "amq.topic", "--routing-key", "order.*"]
    consumer = spawn("amqp-consume", "--url", broker.amqp_url, *binding, "--count", "1", "cat")

    # Nothing says when the binding is there, so publish until the consumer has heard.
    def heard() -> bool:
        amqp("publish", "--exchange", "amq.topic", "--routing-key", "refund.paid", "--body", "refund")
        amqp("publish", "--exchange", "amq.topic", "--routing-key", "order.paid", "--body", "order")
        return consumer.child.poll() is not None

    wait_until(heard, "amqp-consume to end")
    assert consumer.output().splitlines()[-1] == "order"


def test_delete_if_empty_spares_a_queue_with_messages(amqp, broker):
    amqp("declare-queue", "--queue", "jobs", "--durable")
    amqp("publish", "--routing-key", "jobs", "--body", "keep")
    assert b"406" in amqp("delete-queue", "--queue", "jobs", "--if-empty", status=1)
    assert broker.ready("jobs") == 1


def test_wrong_password_is_refused(amqp, broker):
    url = broker.amqp_url.replace(":guest@", ":wrong@")
    assert b"ACCESS_REFUSED" in amqp("get", "--url", url, "--queue", "jobs", status=1)
