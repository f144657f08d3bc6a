"""Looking inside queues and delayed exchanges, and what can be done with the messages there."""

import json
from pathlib import Path
from typing import Any

import pika
from playwright.sync_api import Locator, Route, expect

from driver import Console
from support import wait_until

HOUR = 3_600_000
MARKUP = '<img src=x>"}{\\'


def fill(console: Console, queue: str, count: int) -> None:
    """Adds the messages m0, m1 and so on. Every tenth is for `eu`."""
    for start in range(0, count, 1000):
        messages = [
            {
                "payload": f"job {number}.",
                "routing_key": "us" if number % 10 else "eu",
                "properties": {"message_id": f"m{number}", "headers": {"rest": number % 7}},
            }
            for number in range(start, min(start + 1000, count))
        ]
        console.api(f"queues/%2F/{queue}/messages/import", "POST", {"messages": messages})


def peek(console: Console, queue: str) -> list[dict[str, Any]]:
    return console.api(f"queues/%2F/{queue}/messages/peek", "POST", {"count": 10_000})["messages"]


def ids(console: Console, queue: str) -> list[str]:
    return [message["properties"]["message_id"] for message in peek(console, queue)]


def listed(console: Console) -> Locator:
    return console.card("Messages").locator("tbody button")


def row(console: Console, name: str) -> Locator:
    return console.page.get_by_role("row").filter(has=console.button(name))


def search(console: Console, fields: dict[str, str]) -> None:
    for label, text in fields.items():
        console.page.get_by_role("search").get_by_label(label).fill(text)
    console.button("Search").click()


def test_messages_are_paged_searched_moved_and_deleted(console: Console) -> None:
    console.define(queues=["jobs", "later"])
    fill(console, "jobs", 40)
    names = [f"m{number}" for number in range(40)]
    console.open("queues/%2F/jobs", "jobs")
    console.link("Look inside").click()
    expect(listed(console)).to_have_text(names[:25])
    console.button("Next").click()
    expect(listed(console)).to_have_text(names[25:])
    console.button("Previous").click()
    expect(listed(console)).to_have_text(names[:25])
    assert ids(console, "jobs") == names

    console.page.get_by_label("Choose this page").check()
    expect(console.card("Messages")).to_contain_text("25 chosen")
    console.page.get_by_label("Choose this page").uncheck()
    for name in ["m1", "m3"]:
        row(console, name).get_by_role("checkbox").check()
    console.button("Move chosen").click()
    console.submit("Move", {"To queue": "later"})
    expect(listed(console).nth(1)).to_have_text("m2")
    assert ids(console, "later") == ["m1", "m3"]

    for fields, found in [
        ({"Message id": "m39"}, ["m39"]),
        ({"Message id": "", "Header": "rest=6", "Body contains": "job 2"}, ["m20", "m27"]),
        ({"Header": "", "Body contains": "", "Routing key": "eu"}, names[::10]),
    ]:
        search(console, fields)
        expect(listed(console)).to_have_text(found)
    console.confirm("Delete all", "Delete")
    expect(console.card("Messages")).to_contain_text("No message matches.")
    assert ids(console, "jobs") == [name for name in names if name not in [*names[::10], "m1", "m3"]]


def test_long_work_shows_its_progress_and_stops(console: Console) -> None:
    console.define(queues=["jobs"])
    fill(console, "jobs", 6)
    waiting: list[Route] = []

    def answer() -> None:
        """Lets one request through for two messages, as if its time had run out there."""
        wait_until(lambda: console.page.title() and waiting, "a request")
        route = waiting.pop(0)
        route.continue_(post_data=json.dumps(route.request.post_data_json | {"count": 2}))

    console.page.route("**/api/**/messages/*", lambda route: waiting.append(route))
    console.open("queues/%2F/jobs?state=all", "jobs")
    answer()
    expect(console.card("Messages").get_by_role("status")).to_contain_text("Searching: 2 found")
    console.button("Stop").click()
    expect(console.card("Messages")).to_contain_text("Stopped: 2 found")
    answer()
    console.button("Go on").click()
    answer()
    expect(listed(console)).to_have_text(["m0", "m1", "m2", "m3"])
    console.button("Stop").click()
    answer()

    console.button("Delete all").click()
    console.send("Delete")
    answer()
    expect(console.dialog.get_by_role("status")).to_contain_text("Deleted 2 messages.")
    console.button("Stop", console.dialog).click()
    answer()
    expect(console.page.locator("#toast")).to_have_text("Stopped. Deleted 4 messages.")
    answer()
    assert ids(console, "jobs") == ["m4", "m5"]


def test_each_state_is_shown_and_a_dead_letter_is_redriven(console: Console) -> None:
    console.define(queues=["dead"])
    arguments = {
        "x-delayed-retry-min": HOUR,
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": "dead",
    }
    console.api("queues/%2F/jobs", "PUT", {"durable": True, "arguments": arguments})
    with console.connect() as connection:
        channel = connection.channel()
        for name in ["failed", "retried", MARKUP, "later"]:
            headers = {"x-deliver-after": 5 * HOUR} if name == "later" else {MARKUP: MARKUP}
            channel.basic_publish("", "jobs", name, pika.BasicProperties(message_id=name, headers=headers))
        for requeue in [False, True]:
            channel.basic_reject(channel.basic_get("jobs")[0].delivery_tag, requeue)
        channel.basic_consume("jobs", lambda *_: None, consumer_tag="worker")

        console.page.set_viewport_size({"width": 360, "height": 700})
        console.open("queues/%2F/jobs", "jobs")
        for state, name, text in [
            ("Scheduled", "later", "due in 5 h"),
            ("Retrying", "retried", "1 attempt"),
            ("Unacked", MARKUP, "worker took it"),
        ]:
            expect(console.tile(state)).to_have_text("1")
            console.tile(state).click()
            expect(listed(console)).to_have_text([name])
            expect(row(console, name)).to_contain_text(text)
        assert console.page.evaluate("document.documentElement.scrollWidth") <= 360
        console.button(MARKUP).click()
        expect(console.card("Body")).to_have_text(MARKUP)
        expect(console.dialog).to_contain_text(f"{MARKUP}={MARKUP}")
        console.button("Close").click()
        console.button("Delete all").click()
        console.send("Delete")
        expect(console.dialog.get_by_role("alert")).to_have_text("Deleted 0 messages. 1 stayed (unacked).")

    console.open("queues/%2F/dead?state=all", "dead")
    expect(row(console, "failed")).to_contain_text("dead letter")
    console.confirm("Redrive all", "Redrive")
    assert (ids(console, "dead"), "failed" in ids(console, "jobs")) == ([], True)


def test_export_is_imported_without_loss_and_a_bad_line_is_named(console: Console, tmp_path: Path) -> None:
    console.define(queues=["jobs", "copy"])
    fill(console, "jobs", 1001)
    with console.connect() as connection:
        channel = connection.channel()
        properties = pika.BasicProperties(headers={"serial": 2**62 + 1, MARKUP: MARKUP})
        channel.basic_publish("", "jobs", b"\xff\x00\n", properties)
        assert channel.queue_declare("jobs", passive=True).method.message_count == 1002
    console.open("queues/%2F/jobs?state=all", "jobs")
    console.button("Export all").click()
    with console.page.expect_download() as download:
        console.submit("Export")
    assert download.value.suggested_filename == "jobs.jsonl"
    lines = download.value.path().read_text().splitlines()
    assert [json.loads(line) for line in lines] == peek(console, "jobs")

    file = tmp_path / "jobs.jsonl"
    console.open("queues/%2F/copy", "copy")
    console.button("Import").click()
    for content, problems in [
        (["", "[]"], ["Line 2 is not a JSON object. Nothing was imported."]),
        (
            [*lines[:-1], "{}"],
            ["Line 1002: ", "Imported 1,000 messages. For the rest, import from line 1001."],
        ),
    ]:
        file.write_text("\n".join(content))
        console.dialog.get_by_label("File").set_input_files(file)
        console.send("Import")
        for problem in problems:
            expect(console.dialog.get_by_role("alert")).to_contain_text(problem)
    console.dialog.get_by_label("File").set_input_files(download.value.path())
    console.submit("Import", {"From line": "1001"})

    def contents(queue: str) -> list[dict[str, Any]]:
        return [message | {"position": "", "arrived": 0} for message in peek(console, queue)]

    assert contents("copy") == contents("jobs")


def test_queue_is_paused_changed_and_resumed(console: Console) -> None:
    console.api("queues/%2F/jobs", "PUT", {"durable": True, "arguments": {"x-max-length": 5}})
    console.open("queues/%2F/jobs", "jobs")
    console.button("Pause").click()
    expect(console.page.get_by_role("main")).to_contain_text("This queue is paused")
    console.button("Change").click()
    console.send("Save", {"Arguments": "x-max-delivery-rate=fast"})
    expect(console.dialog.get_by_role("alert")).to_contain_text("x-max-delivery-rate")
    console.submit("Save", {"Arguments": "x-max-delivery-rate=2.5"})
    arguments = console.api("queues/%2F/jobs")["arguments"]
    assert (arguments["x-max-delivery-rate"], "x-max-length" in arguments) == (2.5, False)

    console.open("queues", "Queues")
    expect(console.page.locator("tbody")).to_contain_text("paused")
    console.link("jobs").click()
    console.button("Resume").click()
    expect(console.button("Pause")).to_be_visible()
    assert console.api("queues/%2F/jobs")["paused"] is False


def test_all_that_the_forms_offer_is_accepted(console: Console) -> None:
    for section, noun, fields in [("Queues", "queue", {}), ("Policies", "policy", {"Pattern": "^none"})]:
        console.open(section.lower(), section)
        console.button(f"New {noun}").click()
        console.dialog.locator(".offer").evaluate_all("offers => offers.forEach(offer => offer.click())")
        console.submit("Create", {"Name": "all", **fields})
        console.shows("all")
        expect(console.card("Settings")).to_contain_text("ordered-by-key=true")


def test_delayed_exchange_shows_and_cancels_what_it_holds(console: Console) -> None:
    console.open("exchanges", "Exchanges")
    console.button("New exchange").click()
    kind = {"Type": "x-delayed-message", "When a message is due, route it as": "topic"}
    console.submit("Create", {"Name": "later", **kind})
    console.shows("later")
    assert console.api("exchanges/%2F/later")["arguments"] == {"x-delayed-type": "topic"}
    console.link("Look inside").click()
    for name in ["keep", "drop"]:
        console.button("Publish").click()
        console.submit("Publish", {"Headers": f"x-delay={5 * HOUR}", "Properties": f"message_id={name}"})
    expect(listed(console)).to_have_text(["keep", "drop"])
    expect(row(console, "drop")).to_contain_text("due in 5 h")
    row(console, "drop").get_by_role("checkbox").check()
    console.confirm("Cancel chosen", "Discard")
    expect(listed(console)).to_have_text(["keep"])
    expect(console.tile("Delayed")).to_have_text("1")
