"""The programs in examples/python do what they say."""

import sys

import pytest

from support import PATIENCE, ROOT, Process

QUEUE = "example.jobs"


@pytest.fixture
def example(broker, spawn):
    def start(name: str, *arguments: str) -> Process:
        return spawn(sys.executable, ROOT / "examples/python" / name, *arguments, AMQP_URL=broker.amqp_url)

    return start


def test_worker_does_the_producers_jobs_and_rejects_a_bad_one(example, broker):
    producer = example("producer.py", "0", "soon", "0.1")
    assert producer.child.wait(PATIENCE) == 0
    assert producer.output() == "'0' is on disk\n'soon' is on disk\n'0.1' is on disk\n"

    worker = example("worker.py")
    worker.wait_for("(?s)finished '0'.*rejected 'soon'.*finished '0.1'")
    assert worker.stop() == 0
    assert broker.ready(QUEUE) == 0


def test_stopping_worker_finishes_the_job_in_hand(example, broker):
    example("producer.py", "2")
    worker = example("worker.py")
    worker.wait_for("starting '2'")
    assert worker.stop() == 0
    assert worker.output() == "starting '2'\nfinished '2'\n"
    assert broker.ready(QUEUE) == 0


def test_killed_workers_job_goes_to_another(example):
    example("producer.py", "3600")
    worker = example("worker.py")
    worker.wait_for("starting '3600'\n")
    worker.kill()
    example("worker.py").wait_for("starting '3600' again")


def test_worker_fails_when_its_queue_is_deleted(example, broker):
    example("producer.py", "0")
    worker = example("worker.py")
    worker.wait_for("finished '0'")
    with broker.connect() as connection:
        connection.channel().queue_delete(QUEUE)
    assert worker.child.wait(PATIENCE) == 1
    assert "the queue was deleted" in worker.output()
