"""Each form does what it says, and each destructive one asks first."""

import json
from pathlib import Path

from playwright.sync_api import expect

from driver import Console
from support import wait_until


def test_queue_is_created_filled_purged_and_deleted(console: Console) -> None:
    console.open("queues", "Queues")
    console.button("New queue").click()
    console.button("x-max-length").click()
    console.page.keyboard.type("7")
    console.submit("Create", {"Name": "jobs", "Type": "quorum"})
    console.shows("jobs")
    assert console.api("queues/%2F/jobs")["arguments"] == {"x-max-length": 7, "x-queue-type": "quorum"}

    console.button("Publish").click()
    headers = 'count = 3\n\nserial=12345678901234567890\nquoted="3"\nlist=[true]\nsum=a=b'
    console.submit("Publish", {"Body": "héllo", "Headers": headers, "Properties": "expiration=60000"})
    expect(console.tile("Ready")).to_have_text("1")
    peek = {"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"}
    [message] = console.api("queues/%2F/jobs/get", "POST", peek)
    sent = {"count": 3, "serial": "12345678901234567890", "quoted": "3", "list": [True], "sum": "a=b"}
    assert message["payload"] == "héllo"
    assert message["properties"] == {"headers": sent, "expiration": "60000", "delivery_mode": 2}

    console.confirm("Purge")
    expect(console.tile("Ready")).to_have_text("0")
    console.confirm("Delete")
    console.shows("Queues")
    assert console.names("queues") == []
    console.page.go_back()
    console.shows("Not found")


def test_form_says_what_is_wrong_and_keeps_what_was_typed(console: Console) -> None:
    console.define(queues=["taken"])
    console.open("queues", "Queues")
    console.button("New queue").click()
    for fields, problem in [
        ({"Name": "taken"}, "That name is taken."),
        ({"Name": "jobs", "Arguments": "x-max-length"}, "Write “x-max-length” as name=value."),
        ({"Arguments": "a=1\na=2"}, "“a” is set twice."),
        ({"Arguments": "x-max-length=many"}, "invalid arg 'x-max-length' for queue 'jobs'"),
    ]:
        console.send("Create", fields)
        expect(console.dialog.get_by_role("alert")).to_contain_text(problem)
    assert console.names("queues") == ["taken"]


def test_exchange_is_created_bound_published_to_and_deleted(console: Console) -> None:
    console.define(queues=["billing"])
    console.open("exchanges", "Exchanges")
    console.button("New exchange").click()
    console.submit("Create", {"Name": "orders", "Type": "topic", "Durable": False})
    console.shows("orders")
    assert {"type": "topic", "durable": False}.items() <= console.api("exchanges/%2F/orders").items()

    out, into = console.card("Routes to"), console.card("Receives from")
    console.button("Add binding", out).click()
    console.dialog.get_by_label("Name", exact=True).fill("bil")
    expect(console.dialog.locator("datalist option")).to_have_attribute("value", "billing")
    console.submit("Bind", {"Name": "billing", "Routing key": "*.paid"})
    console.button("Add binding", into).click()
    console.submit("Bind", {"From exchange": "amq.fanout"})
    expect(console.first_cells).to_have_text(["billing", "amq.fanout"])

    console.button("Publish").click()
    console.send("Publish", {"Routing key": "eu.placed"})
    expect(console.dialog.get_by_role("alert")).to_contain_text("No queue took the message")
    console.submit("Publish", {"Routing key": "eu.paid"})
    assert console.broker.ready("billing") == 1

    console.confirm("Unbind", within=out)
    expect(console.first_cells).to_have_text(["amq.fanout"])
    console.confirm("Delete")
    assert "orders" not in console.names("exchanges")
    console.link("(default)").click()
    console.shows("(default)")
    expect(console.button("Delete")).to_have_count(0)


def test_policies_are_created_edited_and_deleted(console: Console) -> None:
    console.define(queues=["jobs"])
    console.open("policies", "Policies")
    console.button("New policy").click()
    definition = 'max-length=5\ndead-letter-exchange="7"'
    console.submit("Create", {"Name": "short", "Pattern": "^jo", "Definition": definition})
    console.button("Edit").click()
    console.submit("Save", {"Priority": "3"})
    saved = console.api("policies/%2F/short")
    assert (saved["priority"], saved["definition"]) == (3, {"max-length": 5, "dead-letter-exchange": "7"})

    console.open("policies", "Policies")
    console.page.get_by_label("Kind").select_option("Operator policies")
    console.button("New operator policy").click()
    console.submit("Create", {"Name": "cap", "Pattern": ".", "Definition": "max-length=2"})
    for name, route in [("cap", "operator-policies"), ("short", "policies")]:
        console.open("queues/%2F/jobs", "jobs")
        console.link(name).click()
        console.shows(name)
        console.confirm("Delete")
        assert console.names(route) == []


def test_user_is_created_granted_limited_and_deleted(console: Console) -> None:
    console.open("users", "Users")
    console.button("New user").click()
    console.send("Create", {"Name": "guest"})
    expect(console.dialog.get_by_role("alert")).to_have_text("That name is taken.")
    console.submit("Create", {"Name": "ada", "Password": "secret", "monitoring": True})
    console.shows("ada")
    console.button("Edit").click()
    console.submit("Save", {"Other tags": "ops, night"})
    assert console.api("users/ada")["tags"] == ["monitoring", "ops", "night"]

    for title, route in [("Permissions", "permissions"), ("Topic permissions", "topic-permissions")]:
        card = console.card(title)
        console.button("Grant", card).click()
        console.submit("Save", {"Virtual host": "/", "Write": "^out"})
        console.button("Edit", card).click()
        console.submit("Save", {"Read": ""})
        [granted] = console.api(f"users/ada/{route}")
        assert (granted["vhost"], granted["write"], granted["read"]) == ("/", "^out", "")
        console.confirm("Revoke", within=card)
        assert console.api(f"users/ada/{route}") == []

    console.button("Set limits").click()
    console.submit("Save", {"Connections": "0", "Channels": "9"})
    expect(console.card("Limits")).to_contain_text("at most 9")
    console.button("Set limits").click()
    console.submit("Save", {"Channels": ""})
    assert console.api("users/ada")["limits"] == {"max-connections": 0}

    # The edit has kept the password.
    console.log_in("ada")
    console.log_in("guest", "guest")
    console.confirm("Delete")
    assert console.names("users") == ["guest"]


def test_virtual_host_is_created_used_and_deleted(console: Console) -> None:
    console.open("vhosts", "Virtual hosts")
    console.button("New virtual host").click()
    console.submit("Create", {"Name": "shop", "Default queue type": "quorum"})
    console.shows("shop")
    console.button("Edit").first.click()
    console.submit("Save", {"Description": "The web shop"})
    console.button("Set limits").click()
    console.submit("Save", {"Queues": "5"})
    assert console.api("vhost-limits/shop")[0]["value"] == {"max-queues": 5}
    assert console.api("vhosts/shop")["description"] == "The web shop"

    console.link("Queues").click()
    console.button("New queue").click()
    console.submit("Create", {"Name": "jobs"})
    assert console.api("queues/shop/jobs")["type"] == "quorum"
    console.page.get_by_role("navigation").get_by_text("Exchanges").click()
    console.shows("Exchanges")
    expect(console.page.get_by_label("Virtual host")).to_have_value("shop")

    console.open("vhosts/shop", "shop")
    console.confirm("Delete")
    assert console.names("vhosts") == ["/"]


def test_connection_is_found_through_its_consumer_and_closed(console: Console) -> None:
    console.define(queues=["jobs", "mail"])
    with console.connect(connection_name="worker") as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=12)
        for queue in ["jobs", "mail"]:
            channel.basic_consume(queue, print, consumer_tag=f"tag-{queue[0]}")
        console.open("connections?name=WORK", "Connections")
        expect(console.first_cells).to_have_text(["worker"])
        console.open("consumers?name=mail", "Consumers")
        console.first_cells.click()
        console.shows("tag-m")
        expect(console.card("Details")).to_contain_text("Prefetch12")
        console.card("Details").get_by_role("link", name="->").click()
        console.shows("worker")
        expect(console.card("Channels").locator("tbody td").nth(3)).to_have_text("2")
        console.confirm("Close connection", "Close")
        wait_until(lambda: connection.is_closed, "the client to be told")


def test_definitions_are_exported_checked_and_imported(console: Console, tmp_path: Path) -> None:
    console.define(queues=["jobs"])
    console.open("definitions", "Definitions")
    with console.page.expect_download() as download:
        console.link("Download").click()
    definitions = json.loads(download.value.path().read_text())
    [queue] = definitions["queues"]
    odd = {"vhost": "/", "name": "odd", "type": "x-unknown", "durable": True}
    definitions |= {"queues": [queue | {"name": "copy"}], "exchanges": [odd]}

    file, card = tmp_path / "shop.json", console.card("Import")
    for text, outcome in [("{", "shop.json cannot be imported"), (json.dumps(definitions), "x-unknown")]:
        file.write_text(text)
        card.get_by_label("File").set_input_files(file)
        expect(card).to_contain_text(outcome)
    assert console.names("queues") == ["jobs"]
    console.confirm("Import the rest", "Import")
    assert console.names("queues") == ["copy", "jobs"]
