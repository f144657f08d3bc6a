"""MQTT.js and stomp.js in a page on localhost, with each other and with pika."""

from collections.abc import Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from playwright.sync_api import Browser, Page

from peers import BINARY_BODY, Amqp
from support import PATIENCE, Broker

# The longer ones need each of a WebSocket frame's larger length fields.
BODIES = [b"", "grüße".encode(), BINARY_BODY, BINARY_BODY * 260]


@pytest.fixture(scope="module")
def site() -> Iterator[str]:
    """Serves this folder."""
    handler = partial(SimpleHTTPRequestHandler, directory=Path(__file__).parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.02]).start()
        yield f"http://localhost:{server.server_port}"
        server.shutdown()


@pytest.fixture
def page(browser: Browser, broker: Broker, site: str) -> Iterator[Page]:
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        errors: list[Exception] = []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"{site}/websocket_clients.html?mqtt={broker.mqtt_port}&stomp={broker.stomp_port}")
        yield page
    assert errors == []


def received(page: Page, client: str) -> dict:
    """Takes the next message of `mqtt` or `stomp`."""
    message = page.wait_for_function("client => inbox[client].shift()", arg=client, polling=5).json_value()
    return message | {"body": bytes.fromhex(message["body"])}


@pytest.mark.parametrize("level", [4, 5], ids=["3.1.1", "5"])
def test_each_of_three_clients_hears_all_of_them(page, connect, level):
    amqp = connect(Amqp)
    amqp.subscribe("chat.*")
    # Neither names a user, so each is guest, which a page on localhost may be.
    page.evaluate("level => connectMqtt({ protocolVersion: level })", level)
    page.evaluate("connectStomp({})")
    page.evaluate("Promise.all([subscribeMqtt('chat/+'), subscribeStomp('/topic/chat.*')])")

    senders = {
        "mqtt": lambda body: page.evaluate("body => publishMqtt('chat/mqtt', body)", body.hex()),
        "stomp": lambda body: page.evaluate("body => sendStomp('/topic/chat.stomp', body)", body.hex()),
        "amqp": lambda body: amqp.publish("chat.amqp", body),
    }
    for name, send in senders.items():
        for body in BODIES:
            send(body)
            by_mqtt, by_stomp = received(page, "mqtt"), received(page, "stomp")
            delivery, _, by_amqp = amqp.receive()
            assert (by_mqtt["topic"], by_mqtt["body"]) == (f"chat/{name}", body)
            assert (by_stomp["headers"]["destination"], by_stomp["body"]) == (f"/topic/chat.{name}", body)
            assert (delivery.routing_key, by_amqp) == (f"chat.{name}", body)


def test_request_and_reply_carry_their_properties(page):
    page.evaluate("connectMqtt({ protocolVersion: 5, username: 'guest', password: 'guest' })")
    # It can cut a frame of text into several messages.
    login = {"login": "guest", "passcode": "guest"}
    page.evaluate(
        "connectStomp", {"connectHeaders": login, "splitLargeFrames": True, "maxWebSocketChunkSize": 7}
    )
    page.evaluate("Promise.all([subscribeMqtt('replies/ann'), subscribeStomp('/topic/rpc')])")

    asked = {
        "responseTopic": "replies/ann",
        "contentType": "text/plain",
        "userProperties": {"note": "a:b\nc"},
    }
    page.evaluate("properties => publishMqtt('rpc', '00', properties)", asked)
    request = received(page, "stomp")["headers"]
    assert (request["content-type"], request["note"]) == ("text/plain", "a:b\nc")

    reply = {
        "destination": f"/topic/{request['x-reply-to-topic']}",
        "body": "pong",
        "headers": {"path": "C:\\d"},
    }
    page.evaluate("reply => clients.stomp.publish(reply)", reply)
    answer = received(page, "mqtt")
    assert (answer["body"], answer["userProperties"]) == (b"pong", {"path": "C:\\d"})


def test_heart_beats_keep_idle_connections_open(page):
    # The broker drops a silent client after 6 s for MQTT and after 4 s for STOMP, so each may be 2 s
    # late. stomp.js is told to bear with a broker that is late.
    page.evaluate("connectMqtt({ protocolVersion: 5, keepalive: 4 })")
    beats = {"heartbeatIncoming": 1000, "heartbeatOutgoing": 2000, "heartbeatToleranceMultiplier": PATIENCE}
    assert page.evaluate("connectStomp", beats)["heart-beat"] == "1000,2000"
    # A PINGRESP, and a beat from later than a silent stomp.js would have lasted.
    since = page.evaluate("performance.now()")
    page.wait_for_function("since => lastBeat.mqtt && lastBeat.stomp > since + 4500", arg=since, polling=20)

    page.evaluate("subscribeStomp('/topic/alive')")
    page.evaluate("publishMqtt('alive', '01')")
    assert received(page, "stomp")["body"] == b"\x01"
