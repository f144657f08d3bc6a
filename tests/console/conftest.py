"""Gives each test a tab in Chromium and a broker of its own. Whatever the browser complains of fails it."""

import re
import shutil
from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser, ConsoleMessage, expect, sync_playwright

from clients.conftest import broker, connect, spawn  # noqa: F401
from driver import Console
from support import PATIENCE, Broker

# Chromium reports each refusal by the API, though the console deals with it.
REFUSAL = re.compile(r"Failed to load resource: the server responded with a status of 40[014]")
# Its password manager comments on the forms that stay open long enough.
ADVICE = "[DOM] "

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    chromium = shutil.which("chromium") or pytest.exit("there is no `chromium` on the path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def visitor(browser: Browser, broker: Broker) -> Iterator[Console]:  # noqa: F811
    """A tab in which nobody has logged in."""
    with browser.new_context(base_url=broker.http_url) as context:
        context.set_default_timeout(PATIENCE * 1000)
        console = Console(context.new_page(), broker)

        def note(message: ConsoleMessage) -> None:
            is_refusal = REFUSAL.match(message.text) and "/api/" in message.location["url"]
            if not is_refusal and not message.text.startswith(ADVICE):
                console.complaints.append(message.text)

        # A violation of the content security policy is a message too.
        console.page.on("console", note)
        console.page.on("pageerror", lambda error: console.complaints.append(str(error)))
        console.page.on("request", lambda request: console.requests.append(request))
        yield console
    assert console.complaints == []
    assert [request for request in console.requests if not request.url.startswith(broker.http_url)] == []


@pytest.fixture
def console(visitor: Console) -> Console:
    """A tab with the cookie of `guest`, who is an administrator."""
    visitor.log_in("guest", "guest")
    return visitor
