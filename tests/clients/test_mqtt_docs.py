"""The commands in docs/mqtt-and-stomp.md, as they stand there but for the ports."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from peers import Mqtt
from support import BINARY, PATIENCE, ROOT, Broker

BLOCKS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/mqtt-and-stomp.md").read_text(), re.DOTALL)


def block(text: str) -> str:
    (found,) = (commands for commands in BLOCKS if text in commands)
    return found


@pytest.fixture
def shell(broker: Broker, tmp_path: Path):
    """`shell(commands)` runs them against the test's broker, and returns their output."""
    (tmp_path / "hutchmq").symlink_to(BINARY)
    env = os.environ | {
        "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
        "HUTCHMQ_URL": broker.http_url,
        "HUTCHMQ_AMQP_URL": broker.amqp_url,
    }

    def run(commands: str, stdin: str = "") -> str:
        commands = re.sub(r"mosquitto_[ps]ub", rf"\g<0> -h 127.0.0.1 -p {broker.mqtt_port}", commands)
        done = subprocess.run(
            ["sh", "-ec", commands], input=stdin, env=env, text=True, capture_output=True, timeout=PATIENCE
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_serve_listens_for_both(spawn):
    _, *arguments = re.sub(r":\d+", ":0", block("hutchmq serve")).split()
    server = spawn(BINARY, *arguments, HUTCHMQ_AMQP="127.0.0.1:0", HUTCHMQ_HTTP="127.0.0.1:0")
    for name in ("MQTT", "STOMP", "HTTP"):
        server.wait_for(f"listening for {name} on 127.0.0.1:")
    assert server.stop() == 0


def test_reading_from_mqtt_is_consumed_from_a_queue(shell):
    assert shell(block("queue declare readings")).splitlines()[-1] == "21.5"


def test_device_is_kept_to_its_own_topics(shell, connect):
    shell(block("user add device"), stdin="secret\n")
    device = connect(Mqtt, "pump", login=("device", "secret"), persistent=True)
    operator = connect(Mqtt)
    operator.subscribe("sensors/#")

    assert device.subscribe("commands/pump/#") == 1
    assert device.subscribe("commands/valve/#") == device.subscribe("#") == 135
    operator.publish("commands/pump/power", b"on")
    assert device.receive().payload == b"on"
    device.publish("sensors/pump/flow", b"3")
    assert operator.receive().payload == b"3"
    device.client.publish("sensors/valve/flow", b"4", qos=1)
    assert device.ending() == 135


def test_policy_applies_to_sessions(shell, connect):
    shell(block("policy set sessions"))
    connect(Mqtt, "pump", persistent=True).subscribe("commands/pump")
    (queue,) = json.loads(shell("hutchmq queue list --json"))
    assert (queue["name"], queue["policy"]) == ("mqtt-subscription-pumpqos1", "sessions")
