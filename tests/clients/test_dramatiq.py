"""Dramatiq as it comes, with real worker processes."""

import re
import sys
from contextlib import closing
from pathlib import Path

import pytest

import dramatiq_app
from support import Process, wait_until


@pytest.fixture
def app(broker):
    with closing(dramatiq_app.create(broker.amqp_url)) as app:
        yield app


@pytest.fixture
def start_worker(broker, spawn):
    def start() -> Process:
        command = [sys.executable, "-m", "dramatiq", "dramatiq_app:from_environment"]
        options = ["--processes", "1", "--threads", "1", "--path", Path(__file__).parent]
        return spawn(*command, *options, AMQP_URL=broker.amqp_url)

    return start


def test_messages_run_by_priority_and_are_acked(app, broker, start_worker):
    for priority in [3, 0, 9, 1, 7]:
        app.get_actor("say").send_with_options(args=(priority,), broker_priority=priority)
    worker = start_worker()
    worker.wait_for("said 0")
    assert worker.stop() == 0
    assert re.findall(r"said (\d)", worker.output()) == ["9", "7", "3", "1", "0"]
    assert broker.ready("default") == 0


def test_delayed_message_waits_and_holds_up_no_other(app, start_worker):
    worker = start_worker()
    say = app.get_actor("say")
    say.send_with_options(args=("tomorrow",), delay=86_400_000)
    say.send("now")
    worker.wait_for("said now")

    due = say.send_with_options(args=("soon",), delay=1000).options["eta"] / 1000
    assert float(worker.wait_for(r"said soon at (\d+\.\d+)\.")[1]) >= due
    assert "tomorrow" not in worker.output()


def test_failed_message_is_retried(app, broker, start_worker):
    app.get_actor("fail").send(2)
    worker = start_worker()
    worker.wait_for("succeeded")
    assert re.findall(r"attempt (\d)", worker.output()) == ["1", "2", "3"]
    assert broker.ready("default.XQ") == 0


def test_message_out_of_retries_is_dead_lettered(app, broker, start_worker):
    app.get_actor("fail").send(3)
    worker = start_worker()
    wait_until(lambda: broker.ready("default.XQ") == 1, "the dead letter")
    worker.wait_for("attempt 3")
    assert broker.ready("default") == 0


def test_message_outlives_a_killed_worker(app, broker, start_worker):
    app.get_actor("hang").send()
    worker = start_worker()
    worker.wait_for("hanging")
    assert broker.ready("default") == 0

    worker.kill()
    start_worker().wait_for("hanging")
