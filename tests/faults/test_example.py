"""examples/cluster.sh does what it says. It gets a network namespace, where its usual ports are free."""

import os
import re
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pytest

from support import BINARY, PATIENCE, ROOT, Process, wait_until


def start(tmp_path: Path, **env: str) -> Process:
    (tmp_path / "tmp").mkdir()
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$0"']
    env |= {"HUTCHMQ_BINARY": str(BINARY), "TMPDIR": str(tmp_path / "tmp")}
    return Process([*isolated, ROOT / "examples/cluster.sh"], tmp_path / "output", env)


@pytest.fixture
def example(tmp_path: Path, request: pytest.FixtureRequest) -> Iterator[Process]:
    process = start(tmp_path, **getattr(request, "param", {}))
    yield process
    process.kill()
    print(process.output())


def hutchmq(example: Process, *arguments: str) -> str:
    command = ["nsenter", "--net", "--target", str(example.child.pid), str(BINARY), *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=PATIENCE).stdout


def assert_nothing_is_left(example: Process, tmp_path: Path) -> None:
    assert list((tmp_path / "tmp").iterdir()) == []
    with suppress(ProcessLookupError):
        os.killpg(example.child.pid, 0)
        pytest.fail("a node is still running")


def test_three_nodes_share_a_queue_and_go_on_ctrl_c(example: Process, tmp_path: Path) -> None:
    example.wait_for("Ctrl-C")
    amqp, http = (re.findall(rf"{scheme}://\S+", example.output()) for scheme in ("amqp", "http"))
    hutchmq(example, "queue", "declare", "jobs", "--url", http[0])
    hutchmq(example, "publish", "--key", "jobs", "hello", "--amqp-url", amqp[1])
    assert hutchmq(example, "consume", "jobs", "--count", "1", "--amqp-url", amqp[2]) == "hello\n"

    os.killpg(example.child.pid, signal.SIGINT)
    assert example.child.wait(PATIENCE) == 0
    assert_nothing_is_left(example, tmp_path)


def test_two_nodes_go_on_when_one_is_killed(example: Process, tmp_path: Path) -> None:
    example.wait_for("Ctrl-C")
    http = re.findall(r"http://\S+", example.output())
    hutchmq(example, "queue", "declare", "jobs", "--url", http[0])
    os.kill(int(example.wait_for(r"pid (\d+)")[1]), signal.SIGKILL)

    def list_queues() -> str | None:
        with suppress(subprocess.CalledProcessError):
            return hutchmq(example, "queue", "list", "--url", http[1])
        return None

    assert "jobs" in wait_until(list_queues, "a leader")
    assert example.stop() == 0
    assert_nothing_is_left(example, tmp_path)


@pytest.mark.parametrize("example", [{"AMQP_PORT": "15673"}], indirect=True)
def test_port_in_use_is_reported(example: Process, tmp_path: Path) -> None:
    assert example.child.wait(PATIENCE) == 1
    assert "address in use" in example.output()
    assert_nothing_is_left(example, tmp_path)
