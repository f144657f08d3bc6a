"""Celery as it comes, with real worker processes and results over rpc://."""

import json
import sys
import time

import pytest
from celery.exceptions import TaskRevokedError

import celery_app
from support import PATIENCE, Process, wait_until

WORKER = "worker@test"
HOUR = 3600

CONFIRMS = {"broker_transport_options": {"confirm_publish": True}}
QUORUM = {"task_default_queue_type": "quorum", **CONFIRMS}

on_both_queue_types = pytest.mark.parametrize("settings", [{}, QUORUM], ids=["classic", "quorum"])


@pytest.fixture
def settings():
    """Celery's defaults, unless a test is parametrized with others."""
    return {}


@pytest.fixture
def app(broker, settings):
    with celery_app.create({"broker_url": broker.amqp_url, **settings}) as app:
        yield app


@pytest.fixture
def start_worker(broker, settings, spawn):
    def start() -> Process:
        argument = json.dumps({"broker_url": broker.amqp_url, **settings})
        worker = spawn(sys.executable, celery_app.__file__, argument)
        worker.wait_for(f"{WORKER} ready")
        return worker

    return start


@on_both_queue_types
def test_results_and_errors_come_back(app, start_worker):
    start_worker()
    quotients = [app.send_task("divide", (n, 2)) for n in range(20)]
    assert [quotient.get(PATIENCE) for quotient in quotients] == [n / 2 for n in range(20)]
    with pytest.raises(ZeroDivisionError):
        app.send_task("divide", (1, 0)).get(PATIENCE)


def test_countdown_waits_in_the_worker(app, start_worker):
    start_worker()
    due = time.time() + 1
    assert app.send_task("clock", countdown=1).get(PATIENCE) >= due


@pytest.mark.parametrize("settings", [{**QUORUM, "task_default_exchange_type": "topic"}], ids=["quorum"])
def test_countdown_waits_in_the_broker(app, broker, start_worker):
    """Celery dead-letters the task down 28 queues, one for each bit of the delay in seconds."""
    start_worker()
    app.send_task("clock", countdown=HOUR)
    assert broker.ready(f"celery_delayed_{HOUR.bit_length() - 1}") == 1

    # Each of the two queues on the way counts in whole milliseconds.
    due = time.time() + 3 - 0.002
    assert app.send_task("clock", countdown=3).get(PATIENCE) >= due


@on_both_queue_types
def test_worker_that_holds_many_countdowns_runs_a_new_task(app, start_worker):
    """The worker raises its prefetch for each countdown, and expects that of its running consumer."""
    start_worker()
    for _ in range(100):
        app.send_task("clock", countdown=HOUR)
    assert app.send_task("divide", (6, 3)).get(PATIENCE) == 2
    assert len(app.control.inspect([WORKER], timeout=PATIENCE).scheduled()[WORKER]) == 100


@pytest.mark.parametrize("settings", [{"task_queue_max_priority": 9, **CONFIRMS}], ids=["classic"])
def test_higher_priority_runs_first(app, start_worker):
    results = {priority: app.send_task("clock", priority=priority) for priority in [3, 0, 9, 1, 7, 5]}
    start_worker()
    assert sorted(results, key=lambda priority: results[priority].get(PATIENCE)) == [9, 7, 5, 3, 1, 0]


@pytest.mark.parametrize("settings", [QUORUM], ids=["quorum"])
def test_urgent_task_overtakes_without_a_max_priority(app, start_worker):
    normal = app.send_task("clock")
    urgent = app.send_task("clock", priority=9)
    start_worker()
    assert urgent.get(PATIENCE) < normal.get(PATIENCE)


@on_both_queue_types
def test_acks_late_task_outlives_a_killed_worker(app, broker, start_worker):
    result = app.send_task("hang_once")
    worker = start_worker()
    worker.wait_for("hanging")
    assert broker.ready("celery") == 0

    worker.kill()
    wait_until(lambda: broker.ready("celery") == 1, "the task to go back")
    start_worker()
    assert result.get(PATIENCE) == "finished"


def test_remote_control(app, start_worker):
    worker = start_worker()
    ask = {"destination": [WORKER], "reply": True, "timeout": PATIENCE}
    assert app.control.ping([WORKER], timeout=PATIENCE) == [{WORKER: {"ok": "pong"}}]

    app.control.add_consumer("extra", **ask)
    assert app.send_task("divide", (6, 3), queue="extra").get(PATIENCE) == 2

    app.control.revoke("unwanted", **ask)
    with pytest.raises(TaskRevokedError):
        app.send_task("clock", task_id="unwanted").get(PATIENCE)

    app.control.shutdown()
    assert worker.child.wait(PATIENCE) == 0
