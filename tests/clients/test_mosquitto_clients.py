"""mosquitto_pub and mosquitto_sub, which Debian ships as mosquitto-clients."""

import subprocess

import pytest

from peers import BINARY_BODY, Amqp
from support import PATIENCE, Broker


@pytest.fixture
def mosquitto(broker: Broker):
    """`mosquitto("pub", ...)` runs mosquitto_pub, expects `status`, and returns all that it printed."""

    def run(tool: str, *arguments: str, stdin: bytes = b"", status: int = 0) -> bytes:
        command = [f"mosquitto_{tool}", "-h", "127.0.0.1", "-p", str(broker.mqtt_port), *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=PATIENCE)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return run


@pytest.mark.parametrize(("version", "qos"), [("31", "1"), ("311", "2"), ("5", "2")])
def test_session_gets_a_binary_body_that_it_missed(mosquitto, version, qos):
    common = ["-V", version, "-q", qos, "-t", "scans/1"]
    session = [*common, "--id", "archive", "--disable-clean-session"]
    # -E exits at SUBACK.
    mosquitto("sub", *session, "-E")
    mosquitto("pub", *common, "--stdin-file", stdin=BINARY_BODY)
    assert mosquitto("sub", *session, "-C", "1", "-F", "%q %x") == f"{qos} {BINARY_BODY.hex()}\n".encode()


def test_retained_message_keeps_its_properties(mosquitto, connect):
    consumer = connect(Amqp)
    consumer.subscribe("rooms.*")
    properties = [
        "-D",
        "publish",
        "user-property",
        "unit",
        "C",
        "-D",
        "publish",
        "content-type",
        "text/plain",
    ]
    mosquitto("pub", "-V", "5", "-q", "1", "--retain", "-t", "rooms/hall", "-m", "18", *properties)
    shown = mosquitto("sub", "-V", "5", "-t", "#", "-C", "1", "-F", "%t %r %C %P %p")
    assert shown == b"rooms/hall 1 text/plain unit:C 18\n"
    _, got, body = consumer.receive()
    assert (body, got.content_type, got.headers["unit"]) == (b"18", "text/plain", "C")


def test_wrong_password_is_refused(mosquitto):
    login = ["-u", "guest", "-P", "wrong"]
    assert b"bad user name or password" in mosquitto("pub", *login, "-t", "a", "-m", "b", status=4)
