"""Streams, their partitions and their consumer groups."""

from typing import Any

import pika
from playwright.sync_api import Locator, expect

from driver import HOSTILE, Console, segment
from support import wait_until


def declare(console: Console, name: str, counts: list[int]) -> None:
    """Makes a stream whose partitions have so many messages."""
    arguments = {"x-queue-type": "stream", "x-partitions": len(counts)}
    console.api(f"queues/%2F/{segment(name)}", "PUT", {"durable": True, "arguments": arguments})
    for partition, count in enumerate(counts):
        for _ in range(count):
            console.publish(name, {"x-stream-partition": partition})


def join(connection: pika.Connection, stream: str, group: str, tag: str) -> None:
    """Adds a member that takes one message and never acks it."""
    channel = connection.channel()
    channel.basic_qos(prefetch_count=1)
    arguments: dict[str, Any] = {"x-consumer-group": group, "x-stream-offset": "first"}
    channel.basic_consume(stream, lambda *_: None, consumer_tag=tag, arguments=arguments)


def column(console: Console, card: str, number: int) -> Locator:
    return console.card(card).locator(f"tbody td:nth-child({number})")


def test_stream_is_created_filled_changed_grown_and_deleted(console: Console) -> None:
    console.open("streams", "Streams")
    console.button("New stream").click()
    fields: dict[str, str | bool] = {
        "Name": "log",
        "Partitions": "2",
        "Maximum size": "5000000",
        "Compact": True,
    }
    for wrong, problem in [
        ({"Maximum age": "a week"}, "invalid arg 'x-max-age'"),
        ({"Maximum age": "7D", "Arguments": "x-partitions=3"}, "“x-partitions” is set twice."),
    ]:
        console.send("Create", fields | wrong)
        expect(console.dialog.get_by_role("alert")).to_contain_text(problem)
    console.submit("Create", {"Arguments": "x-tombstone-ttl=1000"})
    console.shows("log")
    assert console.api("queues/%2F/log")["arguments"] == {
        "x-queue-type": "stream",
        "x-partitions": 2,
        "x-max-age": "7D",
        "x-max-length-bytes": 5000000,
        "x-compact": True,
        "x-tombstone-ttl": 1000,
    }

    console.button("Publish").click()
    console.submit("Publish", {"Body": "event", "Headers": "x-stream-partition=1\nx-message-key=a"})
    expect(console.tile("Messages")).to_have_text("1")
    expect(column(console, "Partitions", 3)).to_have_text(["0", "1"])

    console.button("Change").click()
    expect(console.button("x-message-ttl")).to_have_count(0)
    console.submit("Save", {"Arguments": "x-max-age=1h"})
    expect(console.card("Settings")).to_contain_text("x-max-age=1h")
    console.confirm("Add partitions", "Add")
    expect(column(console, "Partitions", 3)).to_have_text(["0", "1", "0"])

    console.link("Streams").click()
    expect(console.page.locator("tbody td").nth(1)).to_have_text("3")
    console.link("log").click()
    console.confirm("Delete")
    console.shows("Streams")
    assert console.names("queues") == []


def test_group_shows_its_members_and_lag_and_is_reset_and_deleted_once_they_have_gone(
    console: Console,
) -> None:
    declare(console, "log", [3, 0, 1])
    groups = console.card("Groups")
    with console.connect() as connection:
        join(connection, "log", "billing", "reader")
        console.open("streams/%2F/log", "log")
        expect(groups.locator("tbody td")).to_contain_text(["billing", "reader 0\N{EN DASH}2", "4", "1"])
        console.button("Reset").click()
        console.send("Reset", {"To": "next"})
        expect(console.dialog.get_by_role("alert")).to_contain_text("stop its consumers first")
        console.button("Cancel").click()
        console.link("billing").click()
        console.shows("billing")
        expect(column(console, "Partitions", 2)).to_have_text(["reader"] * 3)
        expect(column(console, "Members", 4)).to_have_text("0\N{EN DASH}2")
        console.link("Lag").click()
        expect(column(console, "Partitions", 5)).to_have_text(["3", "1", "0"])
    wait_until(lambda: console.api("groups")[0]["members"] == [], "the member to leave")

    console.open("streams/%2F/log/billing", "billing")
    for fields, offsets in [
        ({"To": "next"}, ["3", "0", "1"]),
        ({"To": "1", "Partition": "0"}, ["1", "0", "1"]),
    ]:
        console.button("Reset").click()
        expect(console.button("Cancel", console.dialog)).to_be_focused()
        console.submit("Reset", dict(fields))
        expect(column(console, "Partitions", 3)).to_have_text(offsets)
    console.link("log").click()
    console.confirm("Delete", within=groups)
    expect(groups).to_contain_text("There are no groups.")
    assert (console.names("streams"), console.names("groups")) == (["log"], [])


def test_stream_among_the_queues_offers_only_what_it_can_do(console: Console) -> None:
    declare(console, "log", [2] + [0] * 19)
    console.publish("log", {"x-deliver-after": 3_600_000})
    console.open("", "Overview")
    expect(console.card("Needs attention")).to_have_text("Nothing needs attention.")
    expect(console.card("Longest queues")).to_contain_text("No messages are waiting.")
    console.open("queues", "Queues")
    console.link("log").click()
    expect(console.tile("Partitions")).to_have_text("20")
    for label in ["Purge", "Import"]:
        expect(console.button(label)).to_have_count(0)
    console.link("Next").click()
    expect(column(console, "Partitions", 1)).to_have_text(["16", "17", "18", "19"])

    console.link("Look inside").click()
    console.card("Scheduled messages").get_by_label("Choose", exact=True).check()
    console.confirm("Cancel chosen", "Discard")
    expect(console.tile("Scheduled")).to_have_text("0")
    expect(console.tile("Messages")).to_have_text("2")

    console.define(queues=["jobs"])
    console.open("streams/%2F/jobs", "Not found")


def test_policy_for_streams_sets_their_retention(console: Console) -> None:
    declare(console, "log", [0])
    console.open("policies", "Policies")
    console.button("New policy").click()
    console.button("max-age").click()
    console.submit("Create", {"Name": "week", "Pattern": "^log$", "Applies to": "streams"})
    console.open("streams/%2F/log", "log")
    expect(console.card("Settings")).to_contain_text("max-age=7D")


def test_names_of_streams_and_groups_stay_text_and_fit_a_phone(console: Console) -> None:
    page, name = console.page, HOSTILE + "n" * 150
    declare(console, name, [1])
    page.set_viewport_size({"width": 360, "height": 700})
    with console.connect() as connection:
        join(connection, name, f"group {name}", name)
        console.open("streams", "Streams")
        for title in [name, f"group {name}"]:
            console.link(title).first.click()
            console.shows(title)
            expect(page.locator("main img")).to_have_count(0)
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, title
    wait_until(lambda: console.api("groups")[0]["members"] == [], "the member to leave")
    console.confirm("Delete")
    expect(page.locator("#toast")).to_have_text(f"Deleted group group {name}.")
