"""The console as its user finds things in it, and the broker behind it."""

import json
from base64 import b64encode
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote
from urllib.request import Request, urlopen

import pika
from playwright.sync_api import Locator, Page, expect
from playwright.sync_api import Request as BrowserRequest

from support import Broker

EVERYTHING = {"configure": ".*", "write": ".*", "read": ".*"}
HOSTILE = "<img src=x onerror=alert(1)>\"'&amp; </td>${x}/?#%2F\\"


def segment(name: str) -> str:
    return quote(name, safe="")


def binding(source: str, destination: str, key: str = "", kind: str = "queue", **arguments: Any) -> dict:
    names = {"source": source, "destination": destination, "destination_type": kind}
    return names | {"routing_key": key, "arguments": arguments}


@dataclass
class Console:
    page: Page
    broker: Broker
    complaints: list[str] = field(default_factory=list)
    requests: list[BrowserRequest] = field(default_factory=list)

    def api(self, route: str, method: str = "GET", body: Any = None) -> Any:
        """Asks the broker as `guest`, past the browser."""
        headers = {"authorization": f"Basic {b64encode(b'guest:guest').decode()}"}
        data = None if body is None else json.dumps(body).encode()
        with urlopen(Request(f"{self.broker.http_url}/api/{route}", data, headers, method=method)) as answer:
            return json.loads(answer.read() or "null")

    def names(self, route: str) -> list[str]:
        return [item["name"] for item in self.api(route)]

    def define(self, queues: Any = (), exchanges: Any = (), bindings: Any = ()) -> None:
        """Declares these in `/`. The exchanges are a mapping from name to type."""
        plain = {"durable": True, "auto_delete": False, "arguments": {}}
        definitions = {
            "queues": [plain | {"name": name} for name in queues],
            "exchanges": [plain | {"name": name, "type": kind} for name, kind in dict(exchanges).items()],
            "bindings": list(bindings),
        }
        self.api("definitions/%2F", "POST", definitions)

    def add_user(self, name: str, tags: str) -> None:
        self.api(f"users/{segment(name)}", "PUT", {"password": "secret", "tags": tags})
        self.api(f"permissions/%2F/{segment(name)}", "PUT", EVERYTHING)

    def publish(self, queue: str, headers: dict[str, Any] | None = None) -> None:
        message: dict[str, Any] = {"routing_key": queue, "payload": "m", "payload_encoding": "string"}
        message |= {"properties": {"headers": headers} if headers else {}}
        assert self.api("exchanges/%2F/amq.default/publish", "POST", message)["routed"]

    def connect(self, vhost: str = "/", **properties: str) -> pika.Connection:
        parameters = pika.URLParameters(self.broker.amqp_url)
        parameters.virtual_host, parameters.client_properties = vhost, properties
        return pika.Connection(parameters)

    def log_in(self, user: str, password: str = "secret") -> None:
        assert self.page.request.post("/api/login", data={"username": user, "password": password}).ok

    def open(self, address: str, title: str) -> None:
        self.page.goto(f"/#/{address}")
        self.shows(title)

    def shows(self, title: str) -> None:
        expect(self.page.get_by_role("heading", level=1)).to_have_text(title)

    def refresh(self) -> None:
        """Brings the next refresh forward, as coming back to the tab does."""
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def button(self, label: str, within: Locator | None = None) -> Locator:
        return (within or self.page).get_by_role("button", name=label, exact=True)

    def link(self, text: str) -> Locator:
        return self.page.get_by_role("main").get_by_role("link", name=text, exact=True)

    def card(self, title: str) -> Locator:
        return self.page.get_by_role("region", name=title, exact=True)

    def tile(self, label: str) -> Locator:
        return self.page.locator(".tile", has=self.page.get_by_text(label, exact=True)).locator("strong")

    @property
    def dialog(self) -> Locator:
        return self.page.get_by_role("dialog")

    @property
    def first_cells(self) -> Locator:
        return self.page.locator("tbody td:first-child a")

    def send(self, verb: str, fields: dict[str, str | bool] | None = None) -> None:
        """Fills in the open form and presses its button."""
        for label, value in (fields or {}).items():
            control = self.dialog.locator("label", has=self.page.get_by_text(label, exact=True))
            control = control.locator("input, select, textarea")
            if isinstance(value, bool):
                self.dialog.get_by_role("checkbox", name=label).set_checked(value)
            elif control.evaluate("control => control.tagName") == "SELECT":
                control.select_option(value)
            else:
                control.fill(value)
        self.button(verb, self.dialog).click()

    def submit(self, verb: str, fields: dict[str, str | bool] | None = None) -> None:
        """The same, for a form that must be accepted."""
        self.send(verb, fields)
        expect(self.page.locator("dialog:not(:has([role=alert]))")).to_have_count(0)
        assert self.dialog.all_inner_texts() == []

    def confirm(self, label: str, verb: str | None = None, within: Locator | None = None) -> None:
        """Presses a destructive button. It must ask first, and do nothing if the answer is only Enter."""
        before = len(self.requests)
        self.button(label, within).click()
        expect(self.button("Cancel", self.dialog)).to_be_focused()
        self.page.keyboard.press("Enter")
        expect(self.dialog).to_have_count(0)
        assert {request.method for request in self.requests[before:]} <= {"GET"}
        self.button(label, within).click()
        self.submit(verb or label)
