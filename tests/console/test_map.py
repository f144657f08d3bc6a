"""The routing map lights up the way that a message would take."""

from itertools import combinations

from playwright.sync_api import expect

from driver import Console, binding


def expect_lit(console: Console, *names: str) -> None:
    expect(console.page.locator(".vertex.lit > text:first-of-type")).to_have_count(len(names))
    for name in names:
        expect(console.page.locator(".vertex.lit").get_by_text(name, exact=True)).to_be_visible()


def test_key_and_headers_light_up_the_path(console: Console) -> None:
    console.define(
        queues=["billing", "email", "sms", "lost"],
        exchanges={"orders": "topic", "notify": "headers", "unrouted": "fanout"},
        bindings=[
            binding("orders", "billing", "*.paid"),
            binding("orders", "notify", "*.shipped", "exchange"),
            binding("notify", "email", via="email"),
            binding("notify", "sms", via="sms", urgency=2),
            binding("unrouted", "lost"),
        ],
    )
    policy = {"pattern": "^orders$", "definition": {"alternate-exchange": "unrouted"}}
    console.api("policies/%2F/catch", "PUT", policy)
    page, verdict = console.page, console.card("Try a message").get_by_role("status")
    console.open("map", "Routing map")
    expect(page.locator(".vertex")).to_have_count(7)
    expect(page.locator(".edge > text", has_text="if nothing matches")).to_have_count(1)
    expect_lit(console)

    page.get_by_label("Routing key").press_sequentially("eu.paid")
    expect_lit(console, "orders", "billing")
    expect(page.locator(".edge.lit > text")).to_have_text("*.paid")
    page.get_by_label("Routing key").fill("eu.placed")
    expect_lit(console, "orders", "unrouted", "lost")
    expect(verdict).to_contain_text("Nothing in orders matches, so it goes on to unrouted.")
    page.get_by_label("Routing key").fill("eu.shipped")
    expect(verdict).to_have_text("No queue would get this message.")
    page.get_by_role("textbox", name="Headers").fill("via")
    expect(verdict).to_have_text("Write “via” as name=value.")
    page.get_by_role("textbox", name="Headers").fill("via=sms\nurgency=2")
    expect_lit(console, "orders", "notify", "sms")

    page.reload()
    expect(verdict).to_have_text("It would reach 1 queue: sms.")
    page.locator(".exchange", has_text="notify").click()
    expect_lit(console, "notify", "sms")
    page.get_by_role("combobox", name="Exchange").select_option("(default)")
    page.get_by_label("Routing key").fill("email")
    expect_lit(console, "(default)", "email")
    assert console.api("overview")["queue_totals"]["messages"] == 0
    page.locator(".queue.lit").click()
    console.shows("email")


def test_cycles_and_shared_queues_are_drawn_without_overlap(console: Console) -> None:
    links = [binding(source, to, kind="exchange") for source, to in ["ab", "bc", "ca", "cc", "db", "ac"]]
    console.define(
        queues="xyz",
        exchanges=dict.fromkeys("abcd", "fanout"),
        bindings=links + [binding(source, to) for source, to in ["ax", "bx", "cx", "cy", "dy", "dz"]],
    )
    console.open("map?exchange=b", "Routing map")
    expect_lit(console, *"abcxy")
    expect(console.page.locator(".edge")).to_have_count(12)
    boxes = [rect.bounding_box() for rect in console.page.locator(".vertex rect").all()]
    for one, other in combinations(sorted(boxes, key=lambda box: box["y"]), 2):
        assert one["x"] != other["x"] or one["y"] + one["height"] < other["y"]


def test_large_topology_shows_the_path_and_what_is_searched_for(console: Console) -> None:
    names = [f"tenant-{number}" for number in range(300)]
    console.define(
        queues=names,
        exchanges={"all": "direct"} | {f"own-{name}": "fanout" for name in names},
        bindings=[
            one for name in names for one in [binding("all", name, name), binding(f"own-{name}", name)]
        ],
    )
    page = console.page
    console.open("map", "Routing map")
    expect(console.link("and 290 more")).to_be_visible()
    expect(page.get_by_text("190 more exchanges did not fit")).to_be_visible()
    page.get_by_label("Routing key").fill("tenant-299")
    expect_lit(console, "all", "tenant-299")
    page.get_by_label("Find by name").fill("tenant-177")
    expect(page.locator(".vertex")).to_have_count(4)

    console.open("exchanges/%2F/all", "all")
    console.card("Routes to").get_by_label("Search").fill("t-177")
    expect(console.first_cells).to_have_text(["tenant-177"])
